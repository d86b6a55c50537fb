import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;

import kafka.consumer.Consumer;
import kafka.consumer.ConsumerConfig;
import kafka.consumer.KafkaStream;
import kafka.consumer.Whitelist;
import kafka.javaapi.consumer.ConsumerConnector;
import kafka.message.MessageAndMetadata;
import org.apache.log4j.ConsoleAppender;
import org.apache.log4j.Level;
import org.apache.log4j.Logger;
import org.apache.log4j.PatternLayout;

/**
 * One member of a group, on Kafka's Scala high-level consumer.
 *
 * Arguments are NAME=VALUE: "topics" (with commas) or "whitelist", "streams",
 * and any of the consumer's own settings. It prints "TOPIC PARTITION OFFSET"
 * for each message, logs to standard error, and leaves when its input ends.
 */
@SuppressWarnings("deprecation")
public final class Member {
    public static void main(String[] args) throws Exception {
        Logger.getRootLogger().addAppender(new ConsoleAppender(new PatternLayout("%d{ABSOLUTE} %p %m%n"), "System.err"));
        Logger.getRootLogger().setLevel(Level.WARN);
        Logger.getLogger("kafka.consumer.ZookeeperConsumerConnector").setLevel(Level.INFO);
        Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
        });

        Properties settings = new Properties();
        for (String arg : args) {
            String[] pair = arg.split("=", 2);
            settings.setProperty(pair[0], pair[1]);
        }
        ConsumerConnector connector = Consumer.createJavaConsumerConnector(new ConsumerConfig(settings));

        List<Thread> readers = new ArrayList<>();
        for (KafkaStream<byte[], byte[]> stream : subscribe(connector, settings)) {
            Thread reader = new Thread(() -> {
                for (MessageAndMetadata<byte[], byte[]> m : stream) {
                    System.out.println(m.topic() + " " + m.partition() + " " + m.offset());
                }
            });
            reader.start();
            readers.add(reader);
        }

        System.in.read();
        connector.shutdown();
        for (Thread reader : readers) {
            reader.join();
        }
        System.exit(0);
    }

    private static List<KafkaStream<byte[], byte[]>> subscribe(ConsumerConnector connector, Properties settings) {
        int count = Integer.parseInt(settings.getProperty("streams", "1"));
        if (settings.containsKey("whitelist")) {
            return connector.createMessageStreamsByFilter(new Whitelist(settings.getProperty("whitelist")), count);
        }
        Map<String, Integer> counts = new HashMap<>();
        for (String topic : settings.getProperty("topics").split(",")) {
            counts.put(topic, count);
        }
        List<KafkaStream<byte[], byte[]>> streams = new ArrayList<>();
        connector.createMessageStreams(counts).values().forEach(streams::addAll);
        return streams;
    }
}
