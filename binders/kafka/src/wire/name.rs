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
