//! The YAML at the top of a `SKILL.md`.

use yaml_rust2::{
    Yaml, YamlLoader,
    scanner::{Scanner, TokenType},
};

use crate::text::composed;

/// The limits of the Agent Skills specification, in characters.
const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 1024;

pub(super) struct FrontMatter {
    pub(super) name: String,
    pub(super) description: String,
    /// Whether it asks not to be offered to the model.
    pub(super) is_hidden: bool,
}

impl FrontMatter {
    /// Only what makes a skill unusable is an error. Without a name it takes its folder's.
    pub(super) fn parse(text: &str, folder: &str) -> Result<Self, String> {
        // Text that is copied from a web page has no-break spaces, which YAML takes for letters.
        let text = text.replace('\u{a0}', " ");
        let lines: Vec<_> = text.trim_start().lines().collect();
        let is_fence = |line: &&str| line.trim_end() == "---";
        let (_, rest) = lines.split_first().filter(|(first, _)| is_fence(first)).ok_or("it does not start with ---")?;
        let lines = &rest[..rest.iter().position(is_fence).ok_or("its front matter does not end with ---")?];

        let yaml = load(&lines.join("\n")).or_else(|error| {
            load(&lines.iter().map(|line| quoted(line)).collect::<Vec<_>>().join("\n")).or(Err(error))
        })?;
        let field = |key: &str, limit: usize| {
            let words: Vec<_> = yaml[key].as_str().unwrap_or_default().split_whitespace().collect();
            (!words.is_empty()).then(|| words.join(" ").chars().take(limit).collect::<String>())
        };
        let is_hidden = match &yaml["disable-model-invocation"] {
            Yaml::BadValue | Yaml::Null => false,
            value => value.as_bool().ok_or("its `disable-model-invocation` is neither true nor false")?,
        };
        Ok(Self {
            name: composed(field("name", MAX_NAME).as_deref().unwrap_or(folder)).into(),
            description: field("description", MAX_DESCRIPTION).ok_or("its front matter has no `description`")?,
            is_hidden,
        })
    }
}

fn load(text: &str) -> Result<Yaml, String> {
    const MAX_COLLECTIONS: usize = 200;
    // The loader copies what an alias names, and recurses, so a few lines could exhaust memory or the stack.
    let mut collections = 0;
    for token in Scanner::new(text.chars()) {
        match token.1 {
            TokenType::Alias(_) => return Err("its front matter uses a YAML alias".into()),
            TokenType::BlockMappingStart | TokenType::BlockSequenceStart => collections += 1,
            TokenType::FlowMappingStart | TokenType::FlowSequenceStart => collections += 1,
            _ => {}
        }
    }
    if collections > MAX_COLLECTIONS {
        return Err(format!("its front matter has over {MAX_COLLECTIONS} lists and maps"));
    }
    let documents = YamlLoader::load_from_str(text).map_err(|error| {
        format!("its front matter is not valid YAML at line {}: {}", error.marker().line() + 1, error.info())
    })?;
    Ok(documents.into_iter().next().unwrap_or(Yaml::Null))
}

/// Skills in the wild have lines such as `description: Use when: asked`, which other agents accept.
fn quoted(line: &str) -> String {
    match line.split_once(": ") {
        Some((key, value)) if value.contains(": ") && !key.starts_with(' ') && !value.starts_with(['"', '\'']) => {
            format!("{key}: '{}'", value.replace('\'', "''"))
        }
        _ => line.into(),
    }
}
