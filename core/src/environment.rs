//! The names of the variables that Skep reads without being told to.

pub const ANTHROPIC_KEY: &str = "ANTHROPIC_API_KEY";
pub const OPENAI_KEY: &str = "OPENAI_API_KEY";
pub const GEMINI_KEY: &str = "GEMINI_API_KEY";
/// Anthropic's two bearer tokens: a gateway's, and the one that `claude setup-token` prints.
pub const BEARER_VARIABLE: &str = "ANTHROPIC_AUTH_TOKEN";
pub const SUBSCRIPTION_VARIABLE: &str = "CLAUDE_CODE_OAUTH_TOKEN";
pub(crate) const MODEL_KEYS: [&str; 5] =
    [ANTHROPIC_KEY, OPENAI_KEY, GEMINI_KEY, BEARER_VARIABLE, SUBSCRIPTION_VARIABLE];

pub const ANTHROPIC_URL: &str = "ANTHROPIC_BASE_URL";
pub const OPENAI_URL: &str = "OPENAI_BASE_URL";
pub const GEMINI_URL: &str = "GOOGLE_GEMINI_BASE_URL";
pub(crate) const MODEL_URLS: [&str; 3] = [ANTHROPIC_URL, OPENAI_URL, GEMINI_URL];

/// These give github.com and gitlab.com with no configuration.
pub const GITHUB_TOKENS: &[&str] = &["GITHUB_TOKEN", "GH_TOKEN"];
pub const GITLAB_TOKENS: &[&str] = &["GITLAB_TOKEN"];

/// This variable outranks `jail.workspace`.
pub const WORKSPACE_KIND: &str = "SKEP_WORKSPACE";
/// These decide what a jail sees. None is a secret.
pub const FOR_JAILS: &[&str] =
    &["PATH", "HOME", "RUSTUP_HOME", "XDG_DATA_HOME", "UV_PYTHON_INSTALL_DIR", WORKSPACE_KIND];

/// Skep reads these only if the fleet's store is a bucket.
pub mod aws {
    pub const ACCESS_KEY: &str = "AWS_ACCESS_KEY_ID";
    pub const SECRET_KEY: &str = "AWS_SECRET_ACCESS_KEY";
    pub const SESSION_TOKEN: &str = "AWS_SESSION_TOKEN";
    pub const ENDPOINT: [&str; 3] = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"];
    pub const REGION: [&str; 2] = ["AWS_REGION", "AWS_DEFAULT_REGION"];
}
