import java.io.BufferedOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.time.Duration;
import java.time.Instant;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import org.apache.flink.api.common.eventtime.SerializableTimestampAssigner;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFilterFunction;
import org.apache.flink.api.common.serialization.BulkWriter;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.TextLineInputFormat;
import org.apache.flink.core.fs.Path;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.DeserializationFeature;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectReader;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.BasePathBucketAssigner;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** The benchmark's jobs on Flink, in one process: `Jobs JOB IN OUT [CHECKPOINTS]`. It prints the job's seconds without start-up. */
public final class Jobs {
    private static final ObjectReader JSON = new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES).readerFor(Line.class);
    private static final double REACH = 0.0005;
    private static final Duration MINUTE = Duration.ofMinutes(1);

    /** The fields that matter in any input. */
    public static final class Line {
        public long id, time, pub_millis, detection_date_millis;
        public double value, distance = 1, num_vertices = 2;
        public String sensor, date_start, geom, NUMBER, event_id;
    }

    public static final class Reading {
        public String sensor;
        public long time;
        public double value;
    }

    public static final class Totals {
        public long good, faults;
        public double sum, max;
    }

    public static final class Event {
        public int side;
        public long id, time;
        public String geom;
    }

    private Jobs() {}

    public static void main(String[] arguments) throws Exception {
        var settings = new Configuration();
        settings.setString("pipeline.object-reuse", "true");
        settings.setString("pipeline.generic-types", "false");
        if (arguments.length > 3) {
            settings.setString("execution.checkpointing.interval", "1s");
            settings.setString("execution.checkpointing.dir", "file://" + arguments[3]);
        }
        var flink = StreamExecutionEnvironment.createLocalEnvironment(Runtime.getRuntime().availableProcessors(), settings);
        String from = arguments[1] + "/", to = arguments[2];
        switch (arguments[0]) {
            case "gira" -> write(gira(flink, from), to);
            case "solar" -> write(solar(read(flink, from + "readings.jsonl"), MINUTE), to);
            case "sliding" -> write(solar(read(flink, from + "readings.jsonl"), Duration.ofSeconds(10)), to);
            case "parity" -> {
                // With no exchange, one core would do it all.
                var numbers = read(flink, from + "numbers.jsonl").rebalance().map(line -> Long.parseLong(parse(line).NUMBER));
                write(numbers.filter(number -> number % 2 == 0).map(number -> "{\"number\":" + number + "}"), to + "/even");
                write(numbers.filter(number -> number % 2 != 0).map(number -> "{\"number\":" + number + "}"), to + "/odd");
            }
            case "ingest" -> write(read(flink, from + "events.jsonl")
                    .map(line -> Tuple2.of(parse(line).event_id, line), Types.<Tuple2<String, String>>TUPLE(Types.STRING, Types.STRING))
                    .keyBy(event -> event.f0, Types.STRING).filter(new IsFirst()).map(event -> event.f1), to);
            default -> throw new IllegalArgumentException(arguments[0]);
        }
        System.out.println(flink.execute().getNetRuntime() / 1000.0);
    }

    private static Line parse(String line) throws Exception {
        return JSON.readValue(line);
    }

    /** Flink cannot split a text file, so one task reads it. The steps up to the first exchange are chained to that. */
    private static DataStream<String> read(StreamExecutionEnvironment flink, String file) {
        return flink.fromSource(FileSource.forRecordStreamFormat(new TextLineInputFormat(), new Path(file)).build(), WatermarkStrategy.noWatermarks(), file);
    }

    /** By default, each row would cost a system call, and the formatting of the time of day. */
    private static void write(DataStream<String> rows, String folder) {
        BulkWriter.Factory<String> buffered = file -> new LineWriter(new BufferedOutputStream(file, 256 << 10));
        rows.sinkTo(FileSink.forBulkFormat(new Path(folder), buffered).withBucketAssigner(new BasePathBucketAssigner<>()).build());
    }

    private record LineWriter(BufferedOutputStream out) implements BulkWriter<String> {
        @Override
        public void addElement(String row) throws IOException {
            out.write(row.getBytes(StandardCharsets.UTF_8));
            out.write('\n');
        }

        @Override
        public void flush() throws IOException {
            out.flush();
        }

        @Override
        public void finish() throws IOException {
            flush();
        }
    }

    private static <T> DataStream<T> timed(DataStream<T> records, SerializableTimestampAssigner<T> time) {
        return records.assignTimestampsAndWatermarks(WatermarkStrategy.<T>forBoundedOutOfOrderness(Duration.ofSeconds(1)).withTimestampAssigner(time));
    }

    private static DataStream<String> solar(DataStream<String> lines, Duration slide) {
        DataStream<Reading> readings = lines.map(text -> {
            var line = parse(text);
            var reading = new Reading();
            reading.sensor = line.sensor;
            reading.time = line.time;
            reading.value = line.value;
            return reading;
        });
        WindowFunction<Totals, String, String, TimeWindow> row = (sensor, window, only, out) -> {
            var totals = only.iterator().next();
            out.collect("{\"sensor\":\"" + sensor + "\",\"start\":" + window.getStart() + ",\"end\":" + window.getEnd() + ",\"count\":" + (totals.good + totals.faults)
                    + ",\"faults\":" + totals.faults + (totals.good > 0 ? ",\"mean\":" + totals.sum / totals.good + ",\"max\":" + totals.max : ",\"mean\":null,\"max\":null") + "}");
        };
        return timed(readings, (reading, none) -> reading.time).keyBy(reading -> reading.sensor, Types.STRING)
                .window(slide.equals(MINUTE) ? TumblingEventTimeWindows.of(MINUTE) : SlidingEventTimeWindows.of(MINUTE, slide))
                .aggregate(new Quality(), row, Types.POJO(Totals.class), Types.STRING);
    }

    private static final class Quality implements AggregateFunction<Reading, Totals, Totals> {
        @Override
        public Totals createAccumulator() {
            return new Totals();
        }

        @Override
        public Totals add(Reading reading, Totals totals) {
            if (reading.value >= 0 && reading.value <= 1500) {
                totals.good++;
                totals.sum += reading.value;
                totals.max = Math.max(totals.max, reading.value);
            } else {
                totals.faults++;
            }
            return totals;
        }

        @Override
        public Totals getResult(Totals totals) {
            return totals;
        }

        @Override
        public Totals merge(Totals one, Totals other) {
            throw new IllegalStateException("only sessions merge");
        }
    }

    private static final class IsFirst extends RichFilterFunction<Tuple2<String, String>> {
        private transient ValueState<Boolean> known;

        @Override
        public void open(OpenContext context) {
            known = getRuntimeContext().getState(new ValueStateDescriptor<>("known", Types.BOOLEAN));
        }

        @Override
        public boolean filter(Tuple2<String, String> event) throws Exception {
            boolean isFirst = known.value() == null;
            if (isFirst) {
                known.update(true);
            }
            return isFirst;
        }
    }

    /** All three inputs meet in one window, which spares Flink a second join and lets it decode each geometry once. */
    private static DataStream<String> gira(StreamExecutionEnvironment flink, String from) throws Exception {
        DataStream<Event> all = null;
        for (String name : List.of("travels", "jams", "irregularities")) {
            int side = "tji".indexOf(name.charAt(0));
            DataStream<Event> events = read(flink, from + name + ".jsonl").flatMap((String text, Collector<Event> out) -> {
                var line = parse(text);
                var event = new Event();
                event.side = side;
                event.id = line.id;
                event.time = side == 0 ? Instant.parse(line.date_start).toEpochMilli() : line.pub_millis + line.detection_date_millis;
                event.geom = line.geom;
                if (line.geom != null && line.distance > 0 && line.num_vertices > 1) {
                    out.collect(event);
                }
            }, Types.POJO(Event.class));
            events = timed(events, (event, none) -> event.time);
            all = all == null ? events : all.union(events);
        }
        return all.keyBy(event -> event.time / 1000, Types.LONG).window(TumblingEventTimeWindows.of(Duration.ofMillis(5))).apply(new Rows(weather(from + "weather")));
    }

    private static HashMap<String, String> weather(String folder) throws Exception {
        var hours = new HashMap<String, String>();
        try (var files = Files.list(Paths.get(folder))) {
            for (var file : files.sorted().toList()) {
                String sensor = file.getFileName().toString().replaceAll("^ipma_|_2018.csv$", "");
                var rows = Files.readAllLines(file).stream().map(row -> row.replace("-990.0", "null").split(",")).toList();
                for (String[] cells : rows.subList(1, rows.size())) {
                    var readings = new ArrayList<String>();
                    for (int at = 4; at < cells.length; at++) {
                        readings.add('"' + rows.get(0)[at] + "\":" + cells[at]);
                    }
                    hours.merge(cells[1] + '-' + cells[2] + '-' + cells[3], '"' + sensor + "\":{" + String.join(",", readings) + '}', (one, next) -> one + ',' + next);
                }
            }
        }
        return hours;
    }

    private record Decoded(long time, String text, double[] points) {
        static Decoded of(Event event) {
            var bytes = java.nio.ByteBuffer.wrap(HexFormat.of().parseHex(event.geom, 44, event.geom.length())).order(java.nio.ByteOrder.LITTLE_ENDIAN);
            var points = new double[bytes.remaining() / 8];
            bytes.asDoubleBuffer().get(points);
            return new Decoded(event.time, "{\"id\":" + event.id + ",\"time\":" + event.time + ",\"geom\":\"" + event.geom + "\"}", points);
        }

        boolean isNear(double x, double y) {
            for (int at = 2; at < points.length; at += 2) {
                double ax = points[at - 2], ay = points[at - 1], run = points[at] - ax, rise = points[at + 1] - ay;
                double share = Math.max(0, Math.min(1, ((x - ax) * run + (y - ay) * rise) / (run * run + rise * rise)));
                if (within(ax + share * run - x, ay + share * rise - y)) {
                    return true;
                }
            }
            return false;
        }

        boolean matches(Decoded other) {
            boolean isSame = points.length == other.points.length;
            for (int at = 0; isSame && at < points.length; at += 2) {
                isSame = within(points[at] - other.points[at], points[at + 1] - other.points[at + 1]);
            }
            return isSame;
        }

        static boolean within(double dx, double dy) {
            return dx * dx + dy * dy <= REACH * REACH;
        }
    }

    private record Rows(HashMap<String, String> hours) implements WindowFunction<Event, String, Long, TimeWindow> {
        @Override
        public void apply(Long second, TimeWindow window, Iterable<Event> events, Collector<String> out) {
            List<List<Decoded>> sides = List.of(new ArrayList<>(), new ArrayList<>(), new ArrayList<>());
            events.forEach(event -> sides.get(event.side).add(Decoded.of(event)));
            for (Decoded travel : sides.get(0)) {
                var at = Instant.ofEpochMilli(travel.time).atOffset(ZoneOffset.UTC);
                String weather = hours.get(at.getMonthValue() + "-" + at.getDayOfMonth() + "-" + at.getHour());
                for (Decoded jam : sides.get(1)) {
                    boolean isNearJam = jam.isNear(travel.points[0], travel.points[1]);
                    for (Decoded report : sides.get(2)) {
                        out.collect("{\"travel\":" + travel.text + ",\"jam\":" + jam.text + ",\"irregularity\":" + report.text + ",\"weather\":{" + weather
                                + "},\"travel_near_jam\":" + isNearJam + ",\"travel_near_irregularity\":" + report.isNear(travel.points[0], travel.points[1])
                                + ",\"jam_matches_irregularity\":" + jam.matches(report) + "}");
                    }
                }
            }
        }
    }
}
