# Laid over application.yml, this moves the example to Kafka.
streambind:
  default-binder: kafka
  # Here a group's dead letters are in the topic error.<destination>.<group>.
  bindings.deadLetter-in-0.destination: error.orders.billing
spring.kafka.bootstrap-servers: localhost:9092
