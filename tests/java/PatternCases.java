import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import java.util.regex.*;
import java.util.stream.*;

/**
 * Prints what java.util.regex makes of generated patterns and texts, as JSON lines, for
 * tests/suite/servers/java.rs. Cases that docs/expressions.md lists as differences are left out.
 */
public class PatternCases {
    static final Random RANDOM = new Random(7);
    static final String[] LETTERS = "a,a,b,b,c,A,B,k,1,2,_,-, , ,.,],&,#,\t,\n,\n,\r,\r\n,\u2028,\u00e9,\u00c9,\u0663,\u00a0,\u03a9".split(",");
    static final String[] SETS = ("\\d \\D \\w \\W \\s \\S \\h \\H \\V \\p{Alpha} \\P{Alnum} \\p{Punct} \\p{Upper} \\p{Space} \\pL"
        + " \\p{Lu} \\P{Nd} \\p{IsLatin} \\p{IsAlphabetic} \\p{IsWhite_Space} \\p{InGreek} \\p{javaLowerCase}"
        + " \\p{javaWhitespace} \\p{ASCII} \\p{XDigit} \\p{Print} \\p{Graph} \\p{Blank} \\p{Cntrl} \\p{sc=Greek} \\p{IsL}").split(" ");
    static final String[] LITERALS = "a a b b c A 1 _ \\- \\. \\] \u00e9 \\t \\n \\r \\x41 \\u00c9 \\0141 \\cJ \\x{3a9} \\Q.]\\E \\&".split(" ");
    static final String[] RANGES = "a-c A-b 0-9 \\x00-\\x20 \u00e0-\u00ff X-Z".split(" ");
    static final String[] ASSERTIONS = "^ $ ^ $ \\b \\B \\A \\z \\Z".split(" ");
    static final String[] FLAGS = "(?i) (?iu) (?m) (?s) (?d) (?md) (?x) (?U) (?-i)".split(" ");
    static final String[] COUNTS = "* + ? *? +? ?? *+ ++ ?+ {2} {1,2} {0,} {1,3}?".split(" ");

    public static void main(String[] arguments) {
        var out = new PrintStream(new FileOutputStream(FileDescriptor.out), false, StandardCharsets.UTF_8);
        for (int i = 0; i < 1500; i++) {
            String source = (chance(3) ? any(FLAGS) : "") + "(" + sequence(2) + ")" + (chance(8) ? "\\1" : "")
                + (chance(2) ? sequence(2) : "") + (chance(6) ? "|" + sequence(1) : "");
            Pattern pattern = Pattern.compile(source);
            for (int j = 0; j < 20; j++) {
                String text = several(RANDOM.nextInt(7), () -> any(LETTERS));
                Matcher first = pattern.matcher(text);
                String[] parts = pattern.split(text);
                out.printf("{\"pattern\":%s,\"text\":%s,\"whole\":%s,\"group\":%s,\"replaced\":%s,\"second\":%s}%n",
                    json(source), json(text), pattern.matcher(text).matches(), json(first.find() ? first.group(1) : null),
                    json(pattern.matcher(text).replaceAll("<$0\\$>")), json(parts.length > 1 ? parts[1] : null));
            }
        }
        out.flush();
    }

    static String sequence(int depth) {
        return several(1 + RANDOM.nextInt(3), () -> switch (RANDOM.nextInt(depth > 0 ? 14 : 10)) {
            case 0 -> any(ASSERTIONS);
            case 1 -> any(FLAGS) + any(" ", "#\n", "}", "\\R", "\\v");
            case 10 -> any("(?=", "(?!", "(?>", "(?i:") + sequence(depth - 1) + ")";
            case 11 -> any("(?<=", "(?<!") + single() + any("", "{1,2}", "|a") + ")";
            // A repeated group never matches nothing.
            case 12, 13 -> "(?:" + single() + sequence(depth - 1) + (chance(2) ? "|" + single() : "") + ")" + any(COUNTS);
            default -> single() + (chance(2) ? any(COUNTS) : "");
        });
    }

    static String single() {
        return switch (RANDOM.nextInt(6)) {
            case 0 -> ".";
            case 1 -> any(SETS);
            case 2 -> set(1);
            default -> any(LITERALS);
        };
    }

    static String set(int depth) {
        String members = several(1 + RANDOM.nextInt(3), () -> any(any(LITERALS), any(SETS), any(RANGES)));
        String end = depth > 0 && chance(3) ? any("", "&&") + set(0) : any("", "", "-");
        return any("[", "[", "[^", "[]") + members + end + "]";
    }

    static String several(int count, java.util.function.Supplier<String> one) {
        return Stream.generate(one).limit(count).collect(Collectors.joining());
    }

    static String any(String... choices) {
        return choices[RANDOM.nextInt(choices.length)];
    }

    static boolean chance(int oneIn) {
        return RANDOM.nextInt(oneIn) == 0;
    }

    static String json(String text) {
        return text == null ? "null"
            : text.chars().mapToObj(it -> String.format("\\u%04x", it)).collect(Collectors.joining("", "\"", "\""));
    }
}
