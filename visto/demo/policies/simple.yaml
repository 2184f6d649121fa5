name: simple
allowed_tools: [search, calculate, summarize, convert_currency]
human_approval_required: [send_email, execute_payment, delete_record, write_record, send_notification]
max_iterations: 12
max_cost_usd: 1.00
approval: {expires_after: 24h}
