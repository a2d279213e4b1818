spring:
  application.name: billing
  rabbitmq.host: ${RABBIT_HOST}
  cloud:
    function.definition: invoice
    stream:
      bindings:
        invoice-in-0:
          destination: orders
          group: ${spring.application.name}
          max-attempts: 5
        invoice-out-0:
          destination: invoices
          producer.required-groups: audit
---
spring.config.activate.on-profile: kafka
spring.cloud.stream.default-binder: kafka
