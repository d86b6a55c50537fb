import java.util.Arrays;
import java.util.Collections;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;

import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelStreamProcessor;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Confluent's Parallel Consumer, ordered by key. Its arguments are the broker and its pid. A request is
 * "drain GROUP TOPIC MESSAGES WORKERS KEYS", where KEYS is 0 for a handler that does not sleep.
 */
public final class ParallelPeer {
    private final String brokerPid;
    private final long count;
    private final long[] workByKey;
    private final AtomicLong checksum = new AtomicLong(), handled = new AtomicLong();
    private final CompletableFuture<String> usage = new CompletableFuture<>();
    private volatile Harness.Meter meter;

    private ParallelPeer(String brokerPid, long count, int keys) {
        this.brokerPid = brokerPid;
        this.count = count;
        workByKey = new long[keys];
    }

    public static void main(String[] args) {
        Harness.serve(words -> new ParallelPeer(args[1], Long.parseLong(words[3]), Integer.parseInt(words[5]))
                .drain(args[0], words[1], words[2], Integer.parseInt(words[4])));
    }

    private String drain(String broker, String group, String topic, int workers) {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", broker);
        settings.put("group.id", group);
        settings.put("auto.offset.reset", "earliest");
        settings.put("enable.auto.commit", "false");
        ParallelStreamProcessor<byte[], byte[]> processor = ParallelStreamProcessor.createEosStreamProcessor(
                ParallelConsumerOptions.<byte[], byte[]>builder()
                        .consumer(new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer()))
                        .ordering(ParallelConsumerOptions.ProcessingOrder.KEY)
                        .maxConcurrency(workers)
                        .build());
        processor.subscribe(Collections.singleton(topic));
        processor.poll(context -> handle(context.getSingleConsumerRecord()));
        String fields = usage.join();
        processor.close();
        return "{" + fields + ",\"Checksum\":" + Long.toUnsignedString(checksum.get()) + ",\"WorkByKey\":" + Arrays.toString(workByKey) + "}";
    }

    private void handle(ConsumerRecord<byte[], byte[]> r) {
        if (meter == null) {
            startMeter();
        }
        long digest = Harness.digest(r.partition(), r.offset(), r.key(), r.value());
        if (workByKey.length > 0) {
            workByKey[Integer.parseInt(new String(r.key()))] += sleep(Long.remainderUnsigned(digest, 5));
        }
        checksum.addAndGet(digest);
        if (handled.incrementAndGet() == count) {
            usage.complete(meter.read());
        }
    }

    private synchronized void startMeter() {
        if (meter == null) {
            meter = new Harness.Meter(brokerPid);
        }
    }

    private static long sleep(long milliseconds) {
        long began = System.nanoTime();
        try {
            if (milliseconds > 0) {
                Thread.sleep(milliseconds);
            }
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
        return System.nanoTime() - began;
    }
}
