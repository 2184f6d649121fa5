"""What every form gets, and the forms that several pages share.

`once` acts on a submission once. `conflicts` and `editing` meet a stale one. static/visto/forms.js keeps
what was typed until `once` says that it was taken.
"""
