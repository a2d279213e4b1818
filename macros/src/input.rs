//! The annotated function, checked for the mistakes that syntax alone can show.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{
    Error, FnArg, ItemFn, LitInt, LitStr, Result, Signature, Type, ext::IdentExt, parse::Parser,
};

const MAX_EXTRACTORS: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Supplier,
    Function,
    Consumer,
}

pub(crate) struct Annotated {
    pub(crate) role: Role,
    pub(crate) name: String,
    pub(crate) is_blocking: bool,
    pub(crate) outputs: usize,
    pub(crate) signature: Signature,
    pub(crate) parameters: Vec<Type>,
}

impl Annotated {
    pub(crate) fn parse(role: Role, options: TokenStream, item: TokenStream) -> Result<Self> {
        let function: ItemFn = syn::parse2(item)
            .map_err(|error| Error::new(error.span(), "this attribute goes on a function"))?;
        let signature = function.sig;
        let mut annotated = Self {
            role,
            name: signature.ident.unraw().to_string(),
            is_blocking: false,
            outputs: 1,
            parameters: signature.inputs.iter().map(parameter).collect::<Result<_>>()?,
            signature,
        };
        syn::meta::parser(|option| annotated.set(&option)).parse2(options)?;
        annotated.check()?;
        Ok(annotated)
    }

    fn set(&mut self, option: &syn::meta::ParseNestedMeta<'_>) -> Result<()> {
        if option.path.is_ident("name") {
            let name: LitStr = option.value()?.parse()?;
            self.name = name.value();
            let is_allowed = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
            if !self.name.chars().all(is_allowed) || !self.name.chars().any(char::is_alphanumeric) {
                return fail(name, "a name is made of letters, digits, `-` and `_`");
            }
        } else if option.path.is_ident("blocking") {
            self.is_blocking = true;
        } else if option.path.is_ident("outputs") {
            let count: LitInt = option.value()?.parse()?;
            self.outputs = count.base10_parse()?;
            if self.role == Role::Consumer {
                return fail(count, "a consumer has no outputs; make it a `#[function]`");
            }
            if !(1..=8).contains(&self.outputs) {
                return fail(
                    count,
                    "there can be 1 to 8 outputs; for more, use `Message::with_destination`",
                );
            }
        } else {
            let message = "the options are `name = \"...\"`, `outputs = N` and `blocking`; destinations, groups and retries belong in the configuration";
            return Err(option.error(message));
        }
        Ok(())
    }

    /// By spelling, since it decides what code to write.
    pub(crate) fn is_over_a_stream(&self) -> bool {
        let Some(Type::Path(first)) = self.parameters.first() else { return false };
        first
            .path
            .segments
            .last()
            .is_some_and(|last| last.ident == "Inputs" && !last.arguments.is_none())
    }

    fn check(&self) -> Result<()> {
        let signature = &self.signature;
        if !signature.generics.params.is_empty() {
            return fail(
                &signature.generics,
                "a bound function cannot be generic; name the payload's type",
            );
        }
        if let (true, Some(asyncness)) = (self.is_blocking, signature.asyncness) {
            return fail(
                asyncness,
                "a `blocking` function is a plain `fn`; remove `async` or `blocking`",
            );
        }
        let payloads = usize::from(self.role != Role::Supplier);
        if self.parameters.len() < payloads {
            let message = "the first parameter must be the payload; a function with no input is a `#[supplier]`";
            return fail(&signature.ident, message);
        }
        if let Some(extra) = self.parameters.get(payloads + MAX_EXTRACTORS) {
            return fail(
                extra,
                "there can be at most 12 extractors; put several values in one `State`",
            );
        }
        match self.parameters.iter().skip(payloads).filter(|ty| is_ack(ty)).nth(payloads) {
            Some(ack) if payloads == 0 => {
                fail(ack, "a supplier has no input to acknowledge; remove this parameter")
            }
            Some(ack) => fail(ack, "a message is settled once; take only one `Ack`"),
            None => Ok(()),
        }
    }
}

fn parameter(input: &FnArg) -> Result<Type> {
    let FnArg::Typed(typed) = input else {
        return fail(
            input,
            "a method cannot be bound; write a free function that takes `State<T>`",
        );
    };
    match &*typed.ty {
        Type::Reference(_) => fail(
            &typed.ty,
            "take this by value: `String` for `&str`, `Bytes` for `&[u8]`, `State<T>` for shared state",
        ),
        Type::ImplTrait(_) => fail(
            &typed.ty,
            "a bound function cannot be generic; name the type, or for a stream take `Inputs<T>`",
        ),
        ty => Ok(ty.clone()),
    }
}

/// By spelling, for a better message. Start-up checks by type.
fn is_ack(ty: &Type) -> bool {
    matches!(ty, Type::Path(ty) if ty.path.is_ident("Ack"))
}

fn fail<T>(at: impl ToTokens, message: &str) -> Result<T> {
    Err(Error::new_spanned(at, message))
}
