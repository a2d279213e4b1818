streambind:
  default-binder: memory
  bindings:
    deadlines:
      destination: deadlines
      producer.delay-expression: ${PAY_WITHIN_MS:2000}
    cancelUnpaid-in-0: { destination: deadlines, group: shop }
    cancelUnpaid-out-0: { destination: cancellations }
    announce-in-0: { destination: cancellations, group: mail }
