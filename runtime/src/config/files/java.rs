//! `.properties` text to keys, each with its line.

use crate::config::{Fault, entry::Entry};

/// The entries of each document, in the order written. `#---` starts a document.
pub(super) fn parse(file: &str, text: &str) -> Result<Vec<Vec<Entry>>, Fault> {
    let text = text.replace("\r\n", "\n");
    let lines: Vec<_> = text.split(['\n', '\r']).collect();
    let (mut documents, mut entries) = (Vec::new(), Vec::new());
    let mut numbered = lines.iter().enumerate();
    while let Some((index, line)) = numbered.next() {
        if is_separator(&lines, index) {
            documents.push(std::mem::take(&mut entries));
        }
        let mut part = line.trim_start();
        if part.is_empty() || part.starts_with(['#', '!']) {
            continue;
        }
        let mut whole = String::new();
        while (part.len() - part.trim_end_matches('\\').len()) % 2 == 1 {
            whole.push_str(&part[..part.len() - 1]);
            part = numbered.next().map_or("", |(_, line)| line.trim_start());
        }
        whole.push_str(part);
        let (place, (key, value)) = (format!("{file}:{}", index + 1), split(&whole));
        let Some((key, text)) = unescape(key).zip(unescape(value)) else {
            let why = "`\\u` must have four hexadecimal digits; write a backslash as `\\\\`";
            return Err(Fault::at(place, why));
        };
        // Spring's `key[]=a,b` is a list, as `key=a,b` is.
        entries.push(Entry { place, key: key.trim_end_matches("[]").into(), text });
    }
    documents.push(entries);
    Ok(documents)
}

/// In a block of comments it is only a rule.
fn is_separator(lines: &[&str], index: usize) -> bool {
    let Some(mark @ ("#" | "!")) = lines[index].trim_end().strip_suffix("---") else {
        return false;
    };
    index == 0 || !lines[index - 1].trim_start().starts_with(mark)
}

fn split(line: &str) -> (&str, &str) {
    let mut is_escaped = false;
    let end = line.find(|letter: char| {
        let ends = !is_escaped && (matches!(letter, '=' | ':') || letter.is_whitespace());
        is_escaped = !is_escaped && letter == '\\';
        ends
    });
    let (key, rest) = line.split_at(end.unwrap_or(line.len()));
    let rest = rest.trim_start();
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start())
}

fn unescape(text: &str) -> Option<String> {
    let (mut units, mut letters) = (Vec::new(), text.chars());
    while let Some(letter) = letters.next() {
        let letter = match (letter == '\\').then(|| letters.next()).flatten() {
            Some('u') => {
                let digit = |unit, _| Some(unit * 16 + letters.next()?.to_digit(16)? as u16);
                units.push((0..4).try_fold(0, digit)?);
                continue;
            }
            Some('t') => '\t',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('f') => '\x0c',
            escaped => escaped.unwrap_or(letter),
        };
        units.extend_from_slice(letter.encode_utf16(&mut [0; 2]));
    }
    Some(String::from_utf16_lossy(&units))
}
