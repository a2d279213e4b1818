use std::cmp::Ordering;

use super::{KeyType, Method, Node, Operator, java, pick::pick};
use crate::message::{Envelope, HeaderValue as Value};

/// What an expression is about.
pub(super) struct Subject<'a> {
    pub(super) message: &'a Envelope,
    /// The payload was a string or bytes, so it is text even if it reads as a JSON number.
    pub(super) is_raw: bool,
    /// For a partition selector.
    pub(super) key: Option<(&'a Value, Option<KeyType>)>,
}

impl Subject<'_> {
    pub(super) fn evaluate(&self, node: &Node) -> Result<Value, String> {
        match node {
            Node::Literal(value) => Ok(value.clone()),
            Node::Header(name) => Ok(self.header(name)),
            Node::Payload(path) => pick(self.message, path, self.is_raw),
            Node::Closure(closure) => closure(self.message),
            Node::Key => Ok(self.key.map_or(Value::Null, |(key, _)| key.clone())),
            Node::Call(method, receiver) => {
                let key_type =
                    self.key.filter(|_| matches!(**receiver, Node::Key)).and_then(|(_, ty)| ty);
                match (method, self.evaluate(receiver)?) {
                    (_, Value::Null) => Ok(Value::Null),
                    (Method::ToString, value) => Ok(value.to_string().into()),
                    (Method::HashCode, value) => java::hash_code(&value, key_type).map(Value::Int),
                    (Method::Bytes, Value::Bytes(bytes)) => Ok(bytes.into()),
                    (Method::Bytes, value) => Ok(value.to_string().into_bytes().into()),
                }
            }
            Node::Binary(Operator::OrElse, operands) => match self.evaluate(&operands[0])? {
                value if value == Value::Null || value.as_str() == Some("") => {
                    self.evaluate(&operands[1])
                }
                value => Ok(value),
            },
            Node::Binary(operator, operands) => {
                apply(*operator, &self.evaluate(&operands[0])?, &self.evaluate(&operands[1])?)
            }
            Node::Choice(parts) => match self.evaluate(&parts[0])? {
                Value::Bool(holds) => self.evaluate(&parts[if holds { 1 } else { 2 }]),
                _ => Err("the condition is neither true nor false".into()),
            },
        }
    }

    /// Spring shows the id and the partition as headers.
    fn header(&self, name: &str) -> Value {
        match (self.message.headers.get(name), name) {
            (Some(value), _) => value.clone(),
            (None, "id") => self.message.id.to_string().into(),
            (None, "scst_partition") => {
                self.message.partition.map_or(Value::Null, |n| java::integer(n.into()))
            }
            (None, _) => Value::Null,
        }
    }
}

fn apply(operator: Operator, left: &Value, right: &Value) -> Result<Value, String> {
    let order = || compare(left, right).ok_or("only two numbers or two texts can be compared");
    let is_equal = || compare(left, right).map_or(left == right, Ordering::is_eq);
    Ok(Value::Bool(match operator {
        Operator::Equal => is_equal(),
        Operator::NotEqual => !is_equal(),
        Operator::Less => order()?.is_lt(),
        Operator::LessOrEqual => order()?.is_le(),
        Operator::Greater => order()?.is_gt(),
        Operator::GreaterOrEqual => order()?.is_ge(),
        Operator::Add if matches!((left, right), (Value::Text(_), _) | (_, Value::Text(_))) => {
            return Ok(format!("{left}{right}").into());
        }
        _ => return arithmetic(operator, left, right),
    }))
}

/// As in Java: the wider type wins, and integers wrap.
fn arithmetic(operator: Operator, left: &Value, right: &Value) -> Result<Value, String> {
    if let Some((a, b)) = left.as_i64().zip(right.as_i64()) {
        let result = match operator {
            Operator::Divide | Operator::Remainder if b == 0 => {
                return Err("division by zero".into());
            }
            Operator::Divide => a.wrapping_div(b),
            Operator::Remainder => a.wrapping_rem(b),
            Operator::Multiply => a.wrapping_mul(b),
            Operator::Subtract => a.wrapping_sub(b),
            _ => a.wrapping_add(b),
        };
        let is_long = matches!((left, right), (Value::Long(_), _) | (_, Value::Long(_)));
        return Ok(if is_long { Value::Long(result) } else { Value::Int(result as i32) });
    }
    let (a, b) = left.as_f64().zip(right.as_f64()).ok_or("arithmetic needs two numbers")?;
    Ok(Value::Double(match operator {
        Operator::Divide => a / b,
        Operator::Remainder => a % b,
        Operator::Multiply => a * b,
        Operator::Subtract => a - b,
        _ => a + b,
    }))
}

fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    let integers = || Some(left.as_i64()?.cmp(&right.as_i64()?));
    let numbers = || left.as_f64()?.partial_cmp(&right.as_f64()?);
    integers().or_else(numbers).or_else(|| Some(left.as_str()?.cmp(right.as_str()?)))
}
