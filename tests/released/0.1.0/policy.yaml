# Payments need a person.
name: pagos
allowed_tools: [search]
human_approval_required: [pay]
approval: {expires_after: 3650d}
redact: [card]
rules:
  - {name: tope, tool: pay, when: args.amount > 1000, effect: deny}
