# yaml-language-server: $schema=../docs/policy.schema.json
# A complete policy for the logistics tools. Copy it, then run `visto policy check FILE`.
name: reparto
mode: enforce  # `observe` records what would be refused or held, and stops nothing

# Any other tool is refused.
allowed_tools: [buscar_ruta, calcular_coste, reservar_vehiculo, enviar_confirmacion]
human_approval_required: [cancelar_reserva]
approval: {expires_after: 24h}

# For one run. Cost is what the agent spends on models and tools, not a booking's amount.
max_iterations: 12
max_cost_usd: 1.00
max_tokens: 200000
# Across the agent's runs.
max_cost_usd_per_day: 50.00
max_calls_per_minute: 120

# Masked in pages, audit entries, notifications and exports.
redact: [destinatario]

# Checked before the rules, so that a condition can rely on each argument's type.
schemas:
  buscar_ruta:
    required: [origen, destino]
    additionalProperties: false
    properties: {origen: {type: string}, destino: {type: string}}
  calcular_coste:
    required: [ruta_id]
    additionalProperties: false
    properties:
      ruta_id: {type: string}
      vehiculo: &vehiculo {enum: [furgoneta, camion, trailer]}
  reservar_vehiculo:
    required: [ruta_id, fecha, importe]
    additionalProperties: false
    properties:
      ruta_id: {type: string}
      fecha: {type: string, format: date}
      importe: {type: number, minimum: 0}
      vehiculo: *vehiculo
  enviar_confirmacion:
    required: [reserva_id]
    additionalProperties: false
    properties: {reserva_id: {type: integer}, destinatario: {type: string, format: email}}
  cancelar_reserva:
    required: [reserva_id]
    additionalProperties: false
    properties: {reserva_id: {type: integer}}

# What operators read in the inbox.
summaries:
  reservar_vehiculo: "Reservar la ruta {ruta_id} el {fecha} por {importe} €"
  enviar_confirmacion: "Confirmar la reserva {reserva_id}"
  cancelar_reserva: "Cancelar la reserva {reserva_id}"

# Visto looks this up if it runs the tools. If your code does, it is the run's own latest such call.
facts:
  coste:
    tool: calcular_coste
    # A booking with no vehiculo is for a camion.
    with: {ruta_id: args.ruta_id, vehiculo: 'args.?vehiculo.orValue("camion")'}
    show: [importe]  # an approver sees it beside the booking
    stable: true     # a booking does not change the price

rules:
  # The refusal names the missing step, so the agent can correct itself.
  - name: coste-antes-de-reservar
    tool: reservar_vehiculo
    after: {tool: calcular_coste, same: [ruta_id], within: 2h}
    effect: deny

  # Without this, an agent could write a small amount to slip under `reserva-cara`.
  - name: importe-igual-al-coste
    tool: reservar_vehiculo
    when: args.importe != facts.coste.importe
    effect: deny
    message: Use the importe that calcular_coste returned for this route and vehicle.

  # Sees every run of the agent, and bookings that are still waiting.
  - name: sin-reservas-dobles
    tool: reservar_vehiculo
    once: {same: [ruta_id, fecha], within: 24h}
    effect: ask

  # To narrow who decides, add `approval: {group: finanzas, quorum: 2}`.
  - name: reserva-cara
    tool: reservar_vehiculo
    when: args.importe > 500
    effect: ask
    message: The booking costs more than 500 €.
