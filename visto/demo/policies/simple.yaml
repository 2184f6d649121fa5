name: simple
allowed_tools: [search, calculate, summarize, convert_currency]
human_approval_required: [send_email, execute_payment, delete_record, write_record, send_notification]
max_iterations: 12
max_cost_usd: 1.00
approval: {expires_after: 24h}
schemas:
  send_email: {type: object, required: [to], properties: {to: {type: string, format: email}}}
summaries:
  send_email: "Send an email to {to}: {subject}"
  execute_payment: "Pay {amount} {currency} to {to}"
  delete_record: "Delete record {record_id}"
  write_record: "Write a record: {content}"
  send_notification: "Notify {to}: {message}"
