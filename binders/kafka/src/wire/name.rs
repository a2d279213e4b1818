use streambind_runtime::binder::{BinderError, ErrorKind};

pub(crate) fn check_name(topic: &str) -> Result<(), BinderError> {
    let is_legal = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    if topic.chars().all(is_legal) && topic.len() <= 249 && !matches!(topic, "" | "." | "..") {
        return Ok(());
    }
    let rule = "it takes up to 249 ASCII letters, digits, `.`, `_` and `-`";
    let shown = &topic[..topic.floor_char_boundary(260)];
    Err(BinderError::new(
        ErrorKind::Refused,
        format!("{shown:?} is not a legal topic name; {rule}"),
    ))
}

/// Matches each wait topic and retry topic.
pub(crate) const HELPERS: &str = "^streambind[.](delay|retry|retry-delay)[.]";
pub(crate) const RETRIES: &str = "streambind.retry.";

/// Where the delayed records for `topic` wait.
pub(crate) fn wait_topic(topic: &str) -> String {
    match topic.strip_prefix(RETRIES) {
        Some(rest) => format!("streambind.retry-delay.{rest}"),
        None => format!("streambind.delay.{topic}"),
    }
}

/// A group's name can hold what a topic's cannot.
pub(crate) fn legal(name: &str) -> String {
    name.replace(|letter: char| check_name(&format!("a{letter}")).is_err(), "_")
}
