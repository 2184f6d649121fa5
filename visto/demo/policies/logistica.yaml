name: logistica
allowed_tools: [buscar_ruta, calcular_coste, enviar_confirmacion]
human_approval_required: [reservar_vehiculo, cancelar_reserva]
max_iterations: 12
max_cost_usd: 1.00
approval: {expires_after: 24h}
summaries:
  reservar_vehiculo: "Reservar la ruta {ruta_id} el {fecha} por {importe} €"
  cancelar_reserva: "Cancelar la reserva {reserva_id}"
