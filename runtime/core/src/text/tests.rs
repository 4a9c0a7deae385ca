//! What is shown of other people's text, and what is suggested for a misspelt name.

use proptest::prelude::*;

use super::*;

#[test]
fn what_hides_or_reorders_text_becomes_an_escape() {
    for (text, shown) in [
        ("pay\u{202E}005", r"pay\u{202e}005"),
        ("\u{2066}a\u{2069}\u{200F}\u{61C}", r"\u{2066}a\u{2069}\u{200f}\u{61c}"),
        ("ad\u{200B}min\u{2060}\u{FEFF}\u{AD}", r"ad\u{200b}min\u{2060}\u{feff}\u{ad}"),
        ("hi\u{E0068}\u{E0069}", r"hi\u{e0068}\u{e0069}"),
        ("\u{1B}[2J\u{9B}\0\u{7F}", r"\u{1b}[2J\u{9b}\u{0}\u{7f}"),
        ("a\u{2028}b\u{2029}c\u{85}", r"a\u{2028}b\u{2029}c\u{85}"),
        ("\u{3164}\u{2800}\u{FFF9}\u{E000}", r"\u{3164}\u{2800}\u{fff9}\u{e000}"),
        ("over\rwritten", r"over\rwritten"),
        ("ad\u{200C}m\u{200D}in", r"ad\u{200c}m\u{200d}in"),
        ("a\u{FE0F}1\u{FE0F}", r"a\u{fe0f}1\u{fe0f}"),
        ("می\u{200C}\u{200C}رود", r"می\u{200c}\u{200c}رود"),
        ("😀\u{FE0F}\u{FE0F}\u{E0101}", "😀\u{FE0F}\\u{fe0f}\\u{e0101}"),
        ("😀\u{200D}", r"😀\u{200d}"),
        ("🏴\u{E0068}\u{E007F}", r"🏴\u{e0068}\u{e007f}"),
    ] {
        assert_eq!(visible(text), shown);
        assert_eq!(visible_lines(text), shown);
    }
}

#[test]
fn words_and_emoji_read_normally() {
    for text in [
        r#"C:\plain "text""#,
        "שָׁלוֹם עולם",
        "مَرْحَبًا \u{600}١٢",
        "می\u{200C}خواهم",
        "क्\u{200D}ष",
        "Zoe\u{308} 日本語\u{A0}!",
        "👨\u{200D}👩\u{200D}👧",
        "👩🏽\u{200D}💻",
        "🏳\u{FE0F}\u{200D}🌈",
        "🏴\u{200D}☠\u{FE0F}",
        "❤\u{FE0F} ☺\u{FE0E} 1\u{FE0F}\u{20E3} 🇳🇱",
        "🏴\u{E0067}\u{E0062}\u{E0073}\u{E0063}\u{E0074}\u{E007F}",
    ] {
        assert!(matches!(visible(text), Cow::Borrowed(same) if same == text), "{text:?}");
    }
}

#[test]
fn line_breaks_stay_only_where_lines_are_shown() {
    assert_eq!(visible_lines("a\r\n\tb\nc"), "a\r\n\tb\nc");
    assert_eq!(visible("a\r\n\tb\nc"), r"a\r\n\tb\nc");
}

#[test]
fn an_excerpt_is_cut_between_characters_and_says_so() {
    assert_eq!(excerpt("é\néé", 3), r"é\né…");
    assert_eq!(excerpt("ééé", 3), "ééé");
}

#[test]
fn an_unknown_key_or_word_is_answered_with_the_nearest() {
    #[derive(Debug, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    #[expect(dead_code, reason = "only its errors are read")]
    struct Connection {
        guards: Option<bool>,
        kind: Option<Kind>,
    }
    #[derive(Debug, serde::Deserialize)]
    #[serde(rename_all = "kebab-case")]
    enum Kind {
        Http,
        Postgres,
        Smtp,
    }
    for (written, described) in [
        ("gaurds = true", "unknown field `gaurds`; did you mean `guards`?"),
        ("kind = 'postgresql'", "unknown variant `postgresql`; did you mean `postgres`?"),
        ("kind = 'xyz'", "unknown variant `xyz`; expected one of `http`, `postgres`, `smtp`"),
        (r#""x`\n" = 1"#, r"unknown field `x`\n`; expected one of `guards`, `kind`"),
        ("guards = 1", "invalid type: integer `1`, expected a boolean"),
    ] {
        let error = toml::from_str::<Connection>(written).unwrap_err();
        assert_eq!(describe_serde_error(error.message()), described);
    }
    let error = serde_json::from_str::<Connection>(r#"{"knd":1}"#).unwrap_err();
    assert_eq!(
        describe_serde_error(&error.to_string()),
        "unknown field `knd` at line 1 column 6; did you mean `kind`?"
    );
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn visible_text_holds_no_control_and_is_not_escaped_twice(
        text in "(?s)(.|[aب😀🏴1\r\n\u{200B}-\u{200F}\u{202E}\u{FE0F}\u{20E3}\u{E0067}]){0,24}",
    ) {
        let shown = visible(&text);
        let forbidden = |c: char| c.is_control() || "\u{200B}\u{202E}\u{E0067}".contains(c);
        prop_assert!(!shown.contains(forbidden));
        prop_assert_eq!(&visible(&shown), &shown);
    }
}

#[test]
fn a_file_is_shown_without_its_hidden_characters_and_keeps_its_offsets() {
    let text = "a\u{1b}[2J\u{9b}\u{202e}\u{e0041}é\tb\r\nc\r";
    let shown = visible_in_place(text);
    assert_eq!((&*shown, shown.len()), ("a?[2J??\u{fffd}????é\tb\r\nc?", text.len()));
}

#[test]
fn what_copying_left_in_a_line_is_named() {
    let text = "a = 1\nb =\u{a0}2\nc = “d”";
    assert_eq!(copying_artefact(text, 2), None);
    assert!(copying_artefact(text, 6).unwrap().contains("space (U+00A0)"));
    assert!(copying_artefact(text, text.len()).unwrap().contains("curly quote"));
    assert!(copying_artefact("a = 1\rb = 2\r", 5).unwrap().contains("CR alone"));
    assert_eq!(copying_artefact("a = \r\nb = 2\r\n", 4), None);
}
