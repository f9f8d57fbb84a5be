import java.io.*;
import java.math.*;
import java.nio.charset.StandardCharsets;
import java.nio.file.*;
import java.text.*;
import java.time.*;
import java.util.*;

/**
 * Prints what java.text makes of generated values, for tests/suite/servers/java.rs. Its arguments are
 * the folder of dates.txt and numbers.txt, and locales.tsv. The parts of its lines are separated by tabs:
 *
 * <pre>
 * mask   type  format  locale  zone  lenient
 * write  plain value   text
 * read   text          plain value, or nothing if it is refused
 * </pre>
 *
 * Cases that docs/masks.md lists as deliberate differences are left out.
 */
public class MaskCases {
    static final PrintStream OUT = new PrintStream(
        new BufferedOutputStream(new FileOutputStream(FileDescriptor.out)), false, StandardCharsets.UTF_8);
    static final Random RANDOM = new Random(7);
    static final int VALUES = 40;
    static final String[] ZONES = {"Europe/Berlin", "America/New_York", "America/Los_Angeles", "Asia/Tokyo",
        "Australia/Sydney", "Europe/London", "Asia/Kolkata", "America/St_Johns", "GMT-03:30"};
    /** The first zones, whose names we know. */
    static final int NAMED_ZONES = 6;
    static final double[] ODD_NUMBERS = {0.0, -0.0, 0.5, 1.5, 2.5, -0.5, 0.05, 0.005, 0.0005, 0.125, 0.375, 2.675,
        1.005, 0.15, 0.25, 0.35, 999.9995, 9.995, 99999.5, -0.001, 1e-7, 1e-30, 1e15, 123456789012345.5, 1e22,
        Double.MAX_VALUE, Double.MIN_NORMAL, Double.NaN, Double.POSITIVE_INFINITY, Double.NEGATIVE_INFINITY};

    public static void main(String[] arguments) throws IOException {
        var folder = Path.of(arguments[0]);
        var locales = Files.lines(Path.of(arguments[1])).filter(it -> !it.startsWith("#"))
            .map(it -> it.split("\t")[0]).toList();
        for (String pattern : Files.readAllLines(folder.resolve("dates.txt"))) {
            boolean hasName = pattern.contains("z");
            for (boolean lenient : List.of(false, true)) {
                dates(pattern, "en-US", "UTC", lenient);
                for (int turn = 0; turn < 3; turn++) {
                    var locale = hasName ? "en-US" : locales.get(RANDOM.nextInt(locales.size()));
                    dates(pattern, locale, ZONES[RANDOM.nextInt(hasName ? NAMED_ZONES : ZONES.length)], lenient);
                }
            }
        }
        for (String pattern : Files.readAllLines(folder.resolve("numbers.txt"))) {
            for (String type : List.of("number", "integer", "decimal(38, 12)")) {
                numbers(type, pattern, "en-US", false);
                numbers(type, pattern, locales.get(RANDOM.nextInt(locales.size())), RANDOM.nextBoolean());
            }
        }
        for (String locale : locales) {
            dates("G EEEE EEE d MMMM MMM LLLL LLL yyyy h a, YYYY w W", locale, "UTC", false);
            numbers("number", "#,##0.00 ¤ ¤¤", locale, false);
            numbers("number", "0.0##E0", locale, false);
        }
        OUT.flush();
    }

    static void print(Object... parts) {
        OUT.println(String.join("\t", Arrays.stream(parts).map(String::valueOf).toList()));
    }

    static void dates(String pattern, String tag, String zone, boolean lenient) {
        // Only a lenient mask takes S for a count of milliseconds.
        if (!lenient && pattern.contains("S") && !pattern.matches("[^S]*SSS[^S]*")) return;
        print("mask", "timestamp", pattern, tag, zone, lenient);
        var locale = Locale.forLanguageTag(tag);
        var calendar = new GregorianCalendar(TimeZone.getTimeZone(zone), locale);
        calendar.setGregorianChange(new Date(Long.MIN_VALUE));
        var format = new SimpleDateFormat(pattern, locale);
        boolean isUtc = zone.equals("UTC");
        for (int turn = 0; turn < VALUES; turn++) {
            int year = isUtc && turn % 4 == 0 ? 2 + RANDOM.nextInt(9997) : 1975 + RANDOM.nextInt(turn % 4 == 0 ? 300 : 60);
            // Many lie near the turn of the year, or in the weeks in which clocks change.
            int[] days = {RANDOM.nextInt(365), RANDOM.nextInt(14) - 7, 66 + RANDOM.nextInt(28), 294 + RANDOM.nextInt(18)};
            var time = LocalDate.of(year, 1, 1).plusDays(days[RANDOM.nextInt(4)]).atStartOfDay()
                .plusNanos(RANDOM.nextInt(86_400_000) * 1_000_000L).toInstant(ZoneOffset.UTC);
            format.setCalendar((Calendar) calendar.clone());
            var text = format.format(new Date(time.toEpochMilli()));
            print("write", time, text);
            // We read the day and the month beside a week's year, which Java passes over.
            if (!lenient && pattern.equals("dd/MM/YYYY")) continue;
            // We take a year of fewer than four digits for a mistake.
            if (!lenient && pattern.endsWith(" y") && year <= 1000) continue;
            // Where two fields contradict each other, Java lets the last one win.
            var changed = pattern.matches(".*(L L| w W|Y.*u).*") ? text : withOtherDigit(text);
            for (String variant : List.of(text, changed, text + "?", text.toUpperCase(Locale.ROOT))) {
                // Parsing a zone's name changes the format's zone.
                format.setCalendar((Calendar) calendar.clone());
                format.setLenient(lenient);
                var position = new ParsePosition(0);
                var date = format.parse(variant, position);
                if (date == null || !lenient && position.getIndex() < variant.length()) {
                    print("read", variant, "");
                    continue;
                }
                var read = Instant.ofEpochMilli(date.getTime());
                int readYear = read.atOffset(ZoneOffset.UTC).getYear();
                // Java knows no offsets before 1900, and old rules change between releases.
                if (isUtc || readYear >= 1970) print("read", variant, readYear < 1 || readYear > 9999 ? "" : read);
            }
        }
    }

    static void numbers(String type, String pattern, String tag, boolean lenient) {
        print("mask", type, pattern, tag, "", lenient);
        var format = new DecimalFormat(pattern, DecimalFormatSymbols.getInstance(Locale.forLanguageTag(tag)));
        format.setParseBigDecimal(true);
        for (int turn = 0; turn < VALUES + (type.equals("number") ? ODD_NUMBERS.length : 0); turn++) {
            long units = RANDOM.nextLong() >> RANDOM.nextInt(64);
            var decimal = BigDecimal.valueOf(turn % 2 == 0 ? units : units / 10 * 10 + 5, RANDOM.nextInt(turn % 3 * 5 + 3));
            Number value = switch (type) {
                case "integer" -> turn == 0 ? Long.MIN_VALUE : turn == 1 ? 0 : turn % 2 == 0 ? units : units / 1000 * 1000 + 500;
                case "number" -> turn < VALUES ? decimal.remainder(BigDecimal.TEN.pow(14)).doubleValue() : ODD_NUMBERS[turn - VALUES];
                default -> (Number) decimal;
            };
            var text = format.format(value);
            if (value instanceof Double number && Double.isFinite(number) && number != 0) {
                // Java 17 does not always find the shortest digits of a large number.
                if (format.getMultiplier() > 1 && Math.abs(number) > 1e12) continue;
                // It also misses some ties that it settles rightly in a BigDecimal.
                boolean isSmallTie = number.toString().matches("-?5\\.0E-" + (format.getMaximumFractionDigits() + 1));
                if (isSmallTie || pattern.contains("E") && number == number.intValue()) {
                    text = format.format(new BigDecimal(number));
                }
            }
            print("write", value, text);
            for (String variant : List.of(text, withOtherDigit(text), text + "?")) {
                var position = new ParsePosition(0);
                var read = format.parse(variant, position);
                boolean isRead = read != null && (lenient || position.getIndex() == variant.length());
                // We refuse a first group that starts with a zero, as in 0,123.
                if (!lenient && format.isGroupingUsed() && !variant.equals(text) && variant.matches("\\D*0.*")) continue;
                print("read", variant, isRead ? fitted(read, type, lenient, variant, format) : "");
            }
        }
    }

    /** The value as the type holds it, or nothing if it cannot. */
    static Object fitted(Number read, String type, boolean lenient, String text, DecimalFormat format) {
        if (!(read instanceof BigDecimal exact)) return type.equals("number") ? read : "";
        try {
            if (type.equals("integer")) {
                return exact.setScale(0, lenient ? RoundingMode.DOWN : RoundingMode.UNNECESSARY).longValueExact();
            } else if (type.equals("number")) {
                double value = exact.doubleValue();
                // A BigDecimal has no negative zero.
                if (exact.signum() == 0) return withSign(text, format);
                return value == 0 || Double.isInfinite(value) ? "" : value;
            }
            return exact.setScale(12).precision() <= 38 ? exact.setScale(12).toPlainString() : "";
        } catch (ArithmeticException doesNotFit) {
            return "";
        }
    }

    static double withSign(String zero, DecimalFormat format) {
        var plain = (DecimalFormat) format.clone();
        plain.setParseBigDecimal(false);
        return plain.parse(zero, new ParsePosition(0)).doubleValue();
    }

    static String withOtherDigit(String text) {
        var letters = text.toCharArray();
        int at = RANDOM.nextInt(letters.length);
        if (Character.isDigit(letters[at])) letters[at] = (char) ('0' + RANDOM.nextInt(10));
        return new String(letters);
    }
}
