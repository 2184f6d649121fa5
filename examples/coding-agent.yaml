# A first policy for Claude Code, through visto-hook. docs/guides/policies/coding-agents.md explains it.
#
# Replace /srv/app, everywhere, with the folder that holds your code, such as C:/code on Windows. Then:
#   visto policy test examples/coding-agent.yaml examples/coding-agent.cases.yml
#
# It catches accidents, and it is no sandbox. The agent may edit the project and run its tests, and a test
# can do anything. Links are not followed, and `cat` can print any file that the agent's user can read.
# Keep credentials off the machine, and protect branches on the git server.
name: coding-agent

# A session is one run, and a long one. The hook reports no costs, so there is no limit on them here.
max_iterations: 5000
max_pending: 20

allowed_tools:
  - Read
  - Glob
  - Grep
  - Edit
  - MultiEdit
  - Write
  - NotebookEdit
  - Bash
  - BashOutput
  - KillShell
  - WebSearch
  - WebFetch
  # A sub-agent's own calls come through the hook too.
  - Agent
  - Task
  - TaskCreate
  - TaskGet
  - TaskList
  - TaskOutput
  - TaskStop
  - TaskUpdate
  - TodoWrite
  - AskUserQuestion
  - EnterPlanMode
  - ExitPlanMode
  - Skill
  - ToolSearch

# Any other tool waits for a person: MCP tools, PowerShell, Monitor, and whatever the next release adds.
unlisted_tools: ask

approval:
  expires_after: 1h
  # An approver may say "and the same again" for a working day. A grant covers one exact shell line or path.
  grantable: 8h

summaries:
  Bash: "Run {command}"
  Edit: "Edit {file_path}"
  Write: "Write {file_path}"
  WebFetch: "Fetch {url}"

rules:
  # A line runs with no question only if all of it is on this list, in plain words: no $, no * and no > file.
  # The list bounds which programs start, and not what they do. Add your project's own commands, but never
  # one that starts others, such as env, xargs, find, python or npx.
  - name: unfamiliar-command
    tool: Bash
    command:
      arg: command
      other_than:
        - cat
        - cd
        - diff
        - echo
        - grep
        - head
        - ls
        - mkdir
        - pwd
        - tail
        - "true"
        - wc
        - which
        - git add
        - git diff
        - git log
        - git show
        - git status
        # These run the project's code, which the agent can edit.
        - cargo test
        - go test
        - make test
        - npm test
        - pytest
    effect: ask

  # The rule above already holds these. This one holds them every time, since no grant covers it, and still
  # does when you loosen that list. It asks and does not deny, because it also fires on a line that it cannot
  # tell from them, such as `git add *.py`.
  - name: hard-to-undo
    tool: Bash
    command:
      arg: command
      runs:
        - git push
        - git reset --hard
        - git clean
        - gh pr merge
        - npm publish
        - cargo publish
        - twine upload
        - docker push
        - kubectl apply
        - kubectl delete
        - terraform apply
        - terraform destroy
        - sudo
    effect: ask
    approval: {grantable: never}

  # The file tools write only in the project. These two rules do not bind the shell.
  - name: write-in-the-project
    tool: [Edit, MultiEdit, Write]
    outside: {arg: file_path, of: [/srv/app]}
    effect: ask

  - name: notebook-in-the-project
    tool: NotebookEdit
    outside: {arg: notebook_path, of: [/srv/app]}
    effect: ask

  # Claude Code's settings hold the hook that asks Visto. A skill, command or sub-agent can bring hooks of its
  # own, which run unasked, and git runs what is in its own folder.
  - name: own-settings
    tool: [Edit, MultiEdit, Write]
    when: >-
      cel.bind(path, args.file_path.replace("\\", "/"),
      path.matches(r"(?i)(^|/)(\.git/|\.mcp\.json$|\.claude/(.*/)?settings[^/]*$)") ||
      path.matches(r"(?i)(^|/)\.claude/((.*/)?\.{0,2}/)?(skills|commands|agents|hooks)/"))
    effect: deny
    message: Ask the user to change this file.

  # With --output, these write a file, though they are on the list above.
  - name: git-output
    tool: Bash
    command:
      arg: command
      runs: [git diff, git log, git show]
    when: args.command.contains("--output")
    effect: ask

  # A reminder more than a lock: it goes by names, in a path to read or anywhere in a shell line.
  - name: secrets
    tool: [Read, Grep, Bash]
    when: >-
      ["file_path", "path", "command"].exists(name, name in args && args[name].matches(
        r"(?i)(^|[^\w.])\.(env|ssh|aws|netrc|npmrc|pypirc)\b|\.pem\b"))
    effect: ask

  # An address can carry data out. One that the user gave or a search returned is fetched with no question.
  - name: unknown-address
    tool: WebFetch
    unsourced: {args: [url], tools: [WebSearch]}
    effect: ask

  # A loop of sub-agents costs money. This counts all the sessions of one agent in Visto.
  - name: many-sub-agents
    tool: [Agent, Task]
    total: {over: 50, within: 1h}
    effect: ask
