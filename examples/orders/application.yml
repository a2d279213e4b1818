streambind:
  default-binder: memory
  bindings:
    orders-out-0: { destination: orders }

    invoice-in-0:
      destination: orders
      group: billing
      consumer: { max-attempts: 3, back-off-initial-interval: 200ms }
    invoice-out-0: { destination: invoices }

    # Each group gets every invoice.
    ship-in-0: { destination: invoices, group: shipping }
    auditLog-in-0: { destination: invoices, group: audit }

    # The audit sends here through the bridge.
    alert-in-0: { destination: alerts, group: on-call }

    # A group's queue is <destination>.<group>, so this reads billing's dead letters.
    deadLetter-in-0: { destination: orders.billing, group: dlq }
