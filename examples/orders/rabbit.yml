# Laid over application.yml, this moves the example to RabbitMQ.
streambind.default-binder: rabbit
spring.rabbitmq: { host: localhost, username: guest, password: guest }
