spring:
  main:
    banner-mode: "off"
    web-application-type: none
  cloud.stream.function.autodetect: false
logging.level.root: error
