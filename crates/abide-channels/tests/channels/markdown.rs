//! Rendering and cutting.

use abide_channels::markdown::{mrkdwn, plain, split};

const SAMPLE: &str = "# A **plan**\n\nSee [the map](https://example.com/?a=1&b=2), *soon*.\n\n\
    1. Pack\n   - a `hat`\n2. ~~Fly~~ Drive\n\n> 1 < 2\n\n```sh\nls && pwd\n\n  cd\n```\n\n| Day | Town |\n|---|---|\n| 1 | Wien |";

#[test]
fn plain_text_keeps_the_meaning_and_drops_the_markers() {
    assert_eq!(
        plain(SAMPLE),
        "A plan\n\nSee the map (https://example.com/?a=1&b=2), soon.\n\n1. Pack\n   • a hat\n2. ~Fly~ Drive\n\n\
         > 1 < 2\n\nls && pwd\n\n  cd\n\nDay | Town\n1 | Wien"
    );
    for unchanged in ["pong", "2 * 3 * 4", "snake_case_name", "a <b> c", "one\ntwo", "https://example.com/a_b_c", "42."]
    {
        assert_eq!(plain(unchanged), unchanged);
    }
}

#[test]
fn sums_paths_and_numbers_reach_the_chat_as_they_were_written() {
    let lists = ["3. bronze\n2. silver\n1. gold", "1990. Berlin\n2005. Wien"];
    let code = ["2*3*4 = 24", "2**3 + 4**2", "(a+b)*(c+d)*(e)", "src/*.rs, lib/*.py", "a/*/b/*/c", "__init__.py"];
    let prose = ["5~10 minutes and 3~4 euros", "0. none\n1. one", "True.[^1]\n\n[^1]: Wikipedia"];
    for text in lists.into_iter().chain(code).chain(prose) {
        assert_eq!((plain(text).as_str(), mrkdwn(text).as_str()), (text, text));
    }
    assert_eq!(plain("这是**重点**, (*so*) ***very*** __much so__, **.env**"), "这是重点, (so) very much so, .env");
    assert_eq!(plain("> 7. a\n>    - 8 b\n> 9. c"), "> 7. a\n>    • 8 b\n> 9. c");
}

#[test]
fn slack_gets_its_own_markup() {
    assert_eq!(
        mrkdwn(SAMPLE),
        "*A plan*\n\nSee <https://example.com/?a=1&amp;b=2|the map>, _soon_.\n\n1. Pack\n   • a `hat`\n2. ~Fly~ Drive\n\n\
         &gt; 1 &lt; 2\n\n```\nls &amp;&amp; pwd\n\n  cd\n```\n\n```\nDay  Town\n---  ----\n1    Wien\n```"
    );
}

#[test]
fn nothing_that_a_model_writes_becomes_a_mention_in_slack() {
    let bits = [
        "<",
        ">",
        "!channel",
        "@U1",
        "[",
        "](",
        ")",
        "![",
        "`",
        "```",
        "\n",
        "&lt;",
        "|",
        "https://a.b",
        "*",
        "\\",
        " ",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..5000 {
        let text: String = (0..random.usize(..14)).map(|_| bits[random.usize(..bits.len())]).collect();
        let rendered = mrkdwn(&text);
        assert!(rendered.split('<').skip(1).all(|rest| rest.starts_with("https://")), "{text:?} gave {rendered:?}");
    }
}

#[test]
fn pieces_fit_and_lose_nothing_but_spaces() {
    let bits = ["word", "冄", "👩‍👩‍👧", " ", "\n", "\n\n", "unbrokenunbrokenunbroken"];
    let (mut random, squeeze) = (fastrand::Rng::with_seed(7), |text: &str| text.split_whitespace().collect::<String>());
    for _ in 0..2000 {
        let text: String = (0..random.usize(..40)).map(|_| bits[random.usize(..bits.len())]).collect();
        let limit = random.usize(1..50);
        let pieces = split(&text, limit);
        assert!(pieces.iter().all(|piece| piece.chars().count() <= limit && !piece.trim().is_empty()), "{pieces:?}");
        assert_eq!(squeeze(&pieces.concat()), squeeze(&text));
    }
    assert_eq!(split("one two three\n\nfour five", 20), ["one two three", "four five"]);
}

#[test]
fn a_table_is_aligned_for_slack_or_becomes_records_if_it_is_too_wide() {
    let narrow = "| City | Who |\n|---|--:|\n| 北京 | **A** & <!here> |\n| Rome | |\n\nDone.";
    assert_eq!(mrkdwn(narrow), "```\nCity  Who\n----  -----------\n北京  A &amp; &lt;!here&gt;\nRome\n```\n\nDone.");
    let long = "word ".repeat(20);
    let wide = format!("| Plan | Why | Cost |\n|---|---|---|\n| A | {long} | 1 |\n| B | | 2 |");
    assert_eq!(mrkdwn(&wide), format!("Plan: A\nWhy: {}\nCost: 1\n\nPlan: B\nCost: 2", long.trim()));
}
