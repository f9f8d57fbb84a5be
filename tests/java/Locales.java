import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.text.DecimalFormatSymbols;
import java.text.SimpleDateFormat;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.util.*;
import java.util.function.IntFunction;
import java.util.stream.*;

/** Prints the table of locales: java tests/java/Locales.java > src/row/mask/locales.tsv */
public class Locales {
    /** A language alone stands for its first entry. */
    static final String TAGS = "en-US en-GB en-AU en-CA en-IE en-IN en-NZ en-ZA bg-BG ca-ES cs-CZ"
        + " da-DK de-DE de-AT de-CH el-GR es-ES es-AR es-CL es-CO es-MX et-EE fi-FI fr-FR fr-BE"
        + " fr-CA fr-CH hr-HR hu-HU id-ID it-IT it-CH ja-JP ko-KR lt-LT lv-LV nb-NO nl-NL nl-BE pl-PL"
        + " pt-BR pt-PT ro-RO ru-RU sk-SK sl-SI sv-SE tr-TR uk-UA vi-VN zh-CN zh-TW";

    public static void main(String[] arguments) {
        var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        out.println("# Made by tests/java/Locales.java from the Unicode CLDR data of Java "
            + Runtime.version().feature() + ".");
        out.println("# Copyright Unicode, Inc. Used under the Unicode License: https://www.unicode.org/license.txt");
        out.println("# The columns are the fields of `Locale` in locale.rs.");
        var monday = LocalDateTime.of(2024, 1, 1, 0, 0);
        for (String tag : TAGS.split(" ")) {
            var locale = Locale.forLanguageTag(tag);
            var week = new GregorianCalendar(locale);
            var symbols = DecimalFormatSymbols.getInstance(locale);
            Stream<Object> columns = Stream.of(
                tag,
                (week.getFirstDayOfWeek() + 5) % 7 + 1,
                week.getMinimalDaysInFirstWeek(),
                symbols.getDecimalSeparator(),
                symbols.getGroupingSeparator(),
                symbols.getMonetaryDecimalSeparator(),
                symbols.getMonetaryGroupingSeparator(),
                symbols.getMinusSign(),
                symbols.getExponentSeparator(),
                symbols.getNaN(),
                symbols.getCurrencySymbol(),
                symbols.getInternationalCurrencySymbol(),
                names(locale, "G", 2, n -> monday.withYear(n * 2000 - 100)),
                names(locale, "a", 2, n -> monday.plusHours(12 * n)),
                names(locale, "EEE", 7, monday::plusDays),
                names(locale, "EEEE", 7, monday::plusDays),
                names(locale, "MMM", 12, monday::plusMonths),
                names(locale, "MMMM", 12, monday::plusMonths),
                names(locale, "LLL", 12, monday::plusMonths),
                names(locale, "LLLL", 12, monday::plusMonths));
            out.println(columns.map(String::valueOf).collect(Collectors.joining("\t")));
        }
    }

    static String names(Locale locale, String letters, int count, IntFunction<LocalDateTime> time) {
        // Beside another field, a month takes the form that it has inside a date.
        var format = new SimpleDateFormat("ss" + letters, locale);
        format.setTimeZone(TimeZone.getTimeZone("UTC"));
        return IntStream.range(0, count)
            .mapToObj(n -> format.format(Date.from(time.apply(n).toInstant(ZoneOffset.UTC))).substring(2))
            .collect(Collectors.joining("|"));
    }
}
