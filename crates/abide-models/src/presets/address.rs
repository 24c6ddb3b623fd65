//! Where a well-known provider is. In a cloud, that depends on the account.

use crate::env::Variables;

#[derive(Clone, Copy)]
pub(crate) enum Address {
    /// At `url` unless `variable` has another. `path` follows either, if that is only a host.
    Fixed {
        url: &'static str,
        path: &'static str,
        variable: &'static str,
    },
    Azure,
    /// At this path of the region's host.
    Bedrock(&'static str),
    /// With the models of this publisher.
    Vertex(&'static str),
}

impl Address {
    pub(super) const fn at(url: &'static str, path: &'static str, variable: &'static str) -> Self {
        Self::Fixed { url, path, variable }
    }

    /// The base URL, after the variable to blame if it is wrong.
    pub(crate) fn resolve(self, variables: &Variables<'_>) -> Result<(&'static str, String), String> {
        match self {
            Self::Fixed { url, path, variable } => {
                Ok((variable, with_path(&variables.get(variable).unwrap_or_else(|| url.into()), path)))
            }
            Self::Azure => {
                let variable = "AZURE_OPENAI_ENDPOINT";
                let url = variables.get(variable).ok_or_else(|| unset(variable, "https://NAME.openai.azure.com"))?;
                Ok((variable, with_path(&url, "/openai/v1")))
            }
            Self::Bedrock(path) => {
                let region = word(variables, "AWS_REGION").or_else(|| word(variables, "AWS_DEFAULT_REGION"));
                let region = region.ok_or_else(|| unset("AWS_REGION", "us-east-1"))??;
                Ok(("AWS_REGION", format!("https://bedrock-runtime.{region}.amazonaws.com{path}")))
            }
            Self::Vertex(publisher) => {
                let variable = "GOOGLE_CLOUD_PROJECT";
                let project = word(variables, variable).ok_or_else(|| unset(variable, "my-project"))??;
                let location = word(variables, "GOOGLE_CLOUD_LOCATION").unwrap_or_else(|| Ok("global".into()))?;
                let host = match &*location {
                    "global" => "aiplatform".into(),
                    "eu" | "us" => format!("aiplatform.{location}.rep"),
                    _ => format!("{location}-aiplatform"),
                };
                let path = format!("/v1/projects/{project}/locations/{location}/publishers/{publisher}");
                Ok((variable, format!("https://{host}.googleapis.com{path}")))
            }
        }
    }

    /// Whether the host is the provider's own.
    pub(super) fn has_host(self, host: &str) -> bool {
        let is_in = |domain| host.strip_suffix(domain).is_some_and(|sub| sub.is_empty() || sub.ends_with('.'));
        match self {
            Self::Fixed { url, .. } => url.split('/').nth(2).is_some_and(is_in),
            Self::Azure => is_in("azure.com"),
            Self::Bedrock(_) => host.contains("bedrock-") && (is_in("amazonaws.com") || is_in("api.aws")),
            Self::Vertex(_) => host.contains("aiplatform") && is_in("googleapis.com"),
        }
    }
}

/// The providers' own libraries take a bare host in these variables.
fn with_path(url: &str, path: &str) -> String {
    let host = url.trim().trim_end_matches('/');
    let is_bare = host.split_once("://").is_some_and(|(_, rest)| !rest.contains(['/', '?']));
    if is_bare { format!("{host}{path}") } else { url.into() }
}

/// A variable that becomes part of a URL, and so must not be able to lead the key elsewhere.
fn word(variables: &Variables<'_>, variable: &str) -> Option<Result<String, String>> {
    let value = variables.get(variable)?.trim().to_owned();
    let is_word = value.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    Some(if is_word { Ok(value) } else { Err(format!("{variable} may hold only letters, digits and dashes")) })
}

fn unset(variable: &str, example: &str) -> String {
    format!("set {variable}, as in {example}, or set `base_url`")
}
