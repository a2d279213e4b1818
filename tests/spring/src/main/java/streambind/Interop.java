package streambind;

import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.TreeMap;
import java.util.UUID;
import java.util.function.Consumer;
import java.util.function.Function;
import org.springframework.cloud.stream.function.StreamBridge;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.messaging.Message;
import org.springframework.messaging.support.MessageBuilder;
import tools.jackson.databind.JsonNode;

/** What the interoperation tests bind. */
@Configuration(proxyBeanMethods = false)
class Interop {
  private final StreamBridge bridge;

  Interop(StreamBridge bridge) {
    this.bridge = bridge;
  }

  record Parcel(String trackingCode, long weightGrams) {}

  record Keyed(String text, Integer small, Long large, UUID uuid) {}

  /** Prints each message, with each header as its Java type and its value. */
  @Bean
  Consumer<Message<byte[]>> watch() {
    return message -> {
      Map<String, String> headers = new TreeMap<>();
      message.getHeaders().forEach((name, value) -> headers.put(name, describe(value)));
      String body = new String(message.getPayload(), StandardCharsets.UTF_8);
      App.say(Map.of("body", body, "headers", headers));
    };
  }

  @Bean
  Function<Parcel, Parcel> weigh() {
    return parcel -> new Parcel(parcel.trackingCode(), parcel.weightGrams() * 2);
  }

  @Bean
  Consumer<String> refuse() {
    return text -> {
      throw new IllegalStateException("refused " + text);
    };
  }

  /** Sends {@code text}, {@code parcel} or {@code keyed} to {@code to}, with {@code headers}. */
  void send(JsonNode command) {
    Object payload;
    if (command.has("keyed")) {
      payload = App.JSON.treeToValue(command.get("keyed"), Keyed.class);
    } else if (command.has("parcel")) {
      payload = App.JSON.treeToValue(command.get("parcel"), Parcel.class);
    } else {
      payload = command.get("text").asString();
    }
    MessageBuilder<Object> message = MessageBuilder.withPayload(payload);
    for (Map.Entry<String, JsonNode> header : command.path("headers").properties()) {
      message.setHeader(header.getKey(), App.JSON.treeToValue(header.getValue(), Object.class));
    }
    bridge.send(command.get("to").asString(), message.build());
  }

  private static String describe(Object value) {
    return value.getClass().getSimpleName() + " " + value;
  }
}
