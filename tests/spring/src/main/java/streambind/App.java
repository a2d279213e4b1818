package streambind;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.ConfigurableApplicationContext;
import tools.jackson.databind.json.JsonMapper;

/** A service that its configuration shapes. It takes commands and answers in lines of JSON. */
@SpringBootApplication(proxyBeanMethods = false)
public class App {
  static final JsonMapper JSON = new JsonMapper();

  /** Runs until its input ends. A number starts a benchmark round; JSON is a message to send. */
  public static void main(String[] args) throws Exception {
    try (ConfigurableApplicationContext context = SpringApplication.run(App.class, args);
        BufferedReader input =
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))) {
      say(Map.of("ready", true));
      for (String line = input.readLine(); line != null; line = input.readLine()) {
        if (line.startsWith("{")) {
          context.getBean(Interop.class).send(JSON.readTree(line));
        } else {
          context.getBean(Bench.class).round(Integer.parseInt(line));
        }
      }
    }
  }

  static synchronized void say(Map<String, ?> answer) {
    System.out.writeBytes(JSON.writeValueAsBytes(answer));
    System.out.println();
  }
}
