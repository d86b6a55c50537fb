import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Paths;

/** What the JVM peers share: the line protocol, the handler's work and the meter. */
final class Harness {
    /** Answers a request's words with one line of JSON. */
    interface Peer {
        String answer(String[] words) throws Exception;
    }

    /** Serves one request a line, and ends the JVM when its input closes or a request fails. */
    static void serve(Peer peer) {
        int status = 0;
        try (BufferedReader input = new BufferedReader(new InputStreamReader(System.in))) {
            for (String line; (line = input.readLine()) != null; ) {
                System.out.println(peer.answer(line.split(" ")));
            }
        } catch (Throwable failure) {
            failure.printStackTrace();
            status = 1;
        }
        Runtime.getRuntime().halt(status);
    }

    /** The same function as Digest in the dataset package, for a message without headers. */
    static long digest(int partition, long offset, byte[] key, byte[] value) {
        final long odd = 0x9e3779b97f4a7c15L;
        int n = value.length;
        ByteBuffer words = ByteBuffer.wrap(value).order(ByteOrder.LITTLE_ENDIAN);
        long place = ((long) partition << 40) + offset;
        long shape = ((long) n << 16) + (key == null ? 0 : key.length << 8);
        long mixed = ((place * odd ^ words.getLong(0) ^ words.getLong(n / 2) << 1 ^ words.getLong(n - 8) >>> 1) + shape) * odd;
        return mixed ^ mixed >>> 32;
    }

    /** Measures this process and the broker, from its construction. */
    static final class Meter {
        private final String brokerPid;
        private final long broker, own, began;

        Meter(String brokerPid) {
            this.brokerPid = brokerPid;
            broker = brokerCpu();
            own = ownCpu();
            began = System.nanoTime();
        }

        /** Returns the JSON fields of the harness package's Usage. */
        String read() {
            long wall = System.nanoTime() - began;
            return "\"Wall\":" + wall + ",\"CPU\":" + (ownCpu() - own) + ",\"BrokerCPU\":" + (brokerCpu() - broker);
        }

        private static long ownCpu() {
            return ((com.sun.management.OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean()).getProcessCpuTime();
        }

        private long brokerCpu() {
            final long nanosPerTick = 10_000_000;
            try {
                String[] fields = new String(Files.readAllBytes(Paths.get("/proc", brokerPid, "stat"))).split(" ");
                return (Long.parseLong(fields[13]) + Long.parseLong(fields[14])) * nanosPerTick;
            } catch (IOException e) {
                throw new IllegalStateException("the broker is gone", e);
            }
        }
    }
}
