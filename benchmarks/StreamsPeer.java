import com.fasterxml.jackson.annotation.JsonInclude;
import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.core.StreamWriteFeature;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import com.fasterxml.jackson.databind.json.JsonMapper;
import com.fasterxml.jackson.module.blackbird.BlackbirdModule;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;

/**
 * Parses each ping, and writes 0.86 events like those of `contacts` for it, exactly once. It looks
 * for no contacts and keeps no state.
 *
 * <p>Arguments: brokers, input topic, output topic, pings to warm up on, pings to time, and a folder.
 * Prints the wall and CPU seconds of the timed pings.
 */
public class StreamsPeer extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
    public static class Ping {
        public String id;
        public double time, lat, lon;
    }

    @JsonInclude(JsonInclude.Include.NON_NULL)
    public record Contact(String op, String a, String b, double time, Double start, Double lat, Double lon) {}

    static final JsonMapper JSON = JsonMapper.builder()
            .enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER)
            .enable(StreamWriteFeature.USE_FAST_DOUBLE_WRITER)
            .addModule(new BlackbirdModule())
            .build();
    static final ObjectReader PINGS = JSON.readerFor(Ping.class);
    static final ObjectWriter CONTACTS = JSON.writerFor(Contact.class);
    static long seen, warmUp, timed, wall, cpu;

    private String previous = "";

    @Override
    public void process(Record<byte[], byte[]> message) {
        try {
            Ping ping = PINGS.readValue(message.value());
            if (seen % 100 < 86) {
                Contact event = seen % 2 == 0
                        ? new Contact("start", previous, ping.id, ping.time, null, ping.lat, ping.lon)
                        : new Contact("end", previous, ping.id, ping.time, ping.time - 10, null, null);
                context().forward(message.withValue(CONTACTS.writeValueAsBytes(event)));
            }
            previous = ping.id;
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        if (++seen == warmUp) {
            wall = System.nanoTime();
            cpu = cpuNanos();
        } else if (seen == warmUp + timed) {
            System.out.println("[" + (System.nanoTime() - wall) / 1e9 + "," + (cpuNanos() - cpu) / 1e9 + "]");
            Runtime.getRuntime().halt(0);
        }
    }

    static long cpuNanos() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    }

    public static void main(String[] arguments) {
        warmUp = Long.parseLong(arguments[3]);
        timed = Long.parseLong(arguments[4]);
        Properties settings = new Properties();
        settings.put("application.id", arguments[2]);
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("state.dir", arguments[5]);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("commit.interval.ms", 1000);
        settings.put("buffered.records.per.partition", 20_000);
        settings.put("consumer.max.poll.records", 5000);
        settings.put("consumer.max.partition.fetch.bytes", 4 << 20);
        settings.put("producer.batch.size", 900_000);
        settings.put("producer.linger.ms", 100);

        var bytes = Serdes.ByteArray();
        StreamsBuilder builder = new StreamsBuilder();
        builder.stream(arguments[1], Consumed.with(bytes, bytes))
                .process(StreamsPeer::new)
                .to(arguments[2], Produced.with(bytes, bytes));
        new KafkaStreams(builder.build(), settings).start();
    }
}
