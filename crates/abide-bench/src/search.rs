//! Searching a large store, and what its index costs.

use abide::{AgentTx, Harness, NewConversation, Write, operations::Search, storage::Storage};
use anyhow::{Result, ensure};

use crate::{
    Args, Figures,
    measure::{disk_bytes, quantile, timed},
};

const ENTRIES_EACH: usize = 1000;
const WORDS_EACH: usize = 40;
const VOCABULARY: f64 = 50_000.0;
const SEARCHES: usize = 21;

/// Words are as unequally common as in a language, and every tenth entry is in Chinese.
fn text(random: &mut fastrand::Rng, number: usize) -> String {
    let word = |_| match (number % 10, VOCABULARY.powf(random.f64()) as u32) {
        (9, rank) => char::from_u32(0x5000 + rank % 3000).unwrap_or_default().to_string(),
        (_, rank) => format!("word{rank} "),
    };
    let rare = if number.is_multiple_of(ENTRIES_EACH) {
        format!("rare{} 去北京看看", number / ENTRIES_EACH)
    } else {
        String::new()
    };
    (0..WORDS_EACH).map(word).collect::<String>() + &rare
}

pub(crate) async fn measure(args: &Args, storage: impl Storage) -> Result<Figures> {
    let harness = Harness::builder(storage).open().await?;
    let conversations = args.count("entries", 1_000_000)?.div_ceil(ENTRIES_EACH);
    let mut random = fastrand::Rng::with_seed(1);
    for conversation in 0..conversations {
        let texts: Vec<_> =
            (0..ENTRIES_EACH).map(|index| text(&mut random, conversation * ENTRIES_EACH + index)).collect();
        let fill =
            move |tx: &mut abide::Tx<'_>| texts.iter().try_for_each(|text| tx.write(Write::note(text)).map(drop));
        harness.create(NewConversation::new().init(fill)).await?;
    }

    let search = async |query: String, expected: usize| {
        let (hits, ms) = timed(async { Ok(harness.search(Search::new(&query)).await?) }).await?;
        ensure!(hits.items.len() == expected, "{query} was found {} times", hits.items.len());
        Ok(ms)
    };
    let unindexed_ms = search("rare0".into(), 1).await?;
    let bytes_before = disk_bytes(&args.dir)?;
    let catch_up = async {
        while harness.index().await? > 0 {}
        Ok(())
    };
    let ((), catch_up_ms) = timed(catch_up).await?;

    let mut times = [Vec::new(), Vec::new(), Vec::new()];
    for round in 0..SEARCHES {
        times[0].push(search(format!("rare{}", round * conversations / SEARCHES), 1).await?);
        times[1].push(search("北京".into(), conversations.min(20)).await?);
        times[2].push(search("word1".into(), 20).await?);
    }
    let index_bytes = disk_bytes(&args.dir)?.saturating_sub(bytes_before);
    harness.close().await?;
    Ok(Figures::default()
        .with("rare_p50_ms", quantile(&times[0], 0.5))
        .with("rare_max_ms", quantile(&times[0], 1.0))
        .with("chinese_p50_ms", quantile(&times[1], 0.5))
        .with("common_p50_ms", quantile(&times[2], 0.5))
        .with("unindexed_s", unindexed_ms / 1000.0)
        .with("catch_up_s", catch_up_ms / 1000.0)
        .with("store_mb", bytes_before as f64 / 1e6)
        .with("index_mb", index_bytes as f64 / 1e6))
}
