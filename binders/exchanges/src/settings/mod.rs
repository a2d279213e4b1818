//! A binding's keys, under a `root` of `rabbit` or `memory`.

pub(crate) mod arguments;
mod binding;
mod patterns;

pub use binding::{Consumer, Layout, Producer, input_defaults};
pub use patterns::HeaderPatterns;
use streambind_runtime::binder::{Schema, Section};

pub fn declare(schema: &mut Schema, root: &str) {
    for path in ["bindings.*", "default"] {
        binding::declare(schema, &format!("{root}.{path}"));
    }
    crate::extras::declare(schema, root);
}

/// A binding's `consumer` or `producer` settings, over the defaults.
fn side<'a>(settings: &Section<'a>, root: &str, binding: &str, side: &str) -> Section<'a> {
    let root = settings.at(root);
    root.at("bindings").named(binding).or(&root.at("default")).at(side)
}
