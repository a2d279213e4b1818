//! The closure that adapts an annotated function, and its entry in the registry.
//!
//! Each piece carries the span of the user's type that it depends on, so that a type error points
//! there.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Ident, ReturnType, spanned::Spanned};

use crate::input::{Annotated, Role};

pub(crate) fn registration(function: &Annotated) -> TokenStream {
    let (ident, name) = (&function.signature.ident, &function.name);
    let closure = closure(function);
    let at = result_span(function);
    let constructor = match function.role {
        Role::Supplier => quote_spanned!(at=> ::streambind::__private::supplier),
        Role::Function => quote_spanned!(at=> ::streambind::Function::function),
        Role::Consumer => quote_spanned!(at=> ::streambind::Function::consumer),
    };
    let build = quote_spanned!(at=> #constructor(#name, #closure));
    quote! {
        const _: () = {
            use ::streambind::__private::Plain as _;

            #[::streambind::__private::linkme::distributed_slice(::streambind::__private::FUNCTIONS)]
            #[linkme(crate = ::streambind::__private::linkme)]
            static __STREAMBIND_FUNCTION: ::streambind::__private::Registration =
                ::streambind::__private::Registration {
                    item: || ::core::any::Any::type_id(&#ident),
                    build: || #build,
                };
        };
    }
}

/// The place of the result's type, with the macro's own hygiene, which keeps lints off the code.
fn result_span(function: &Annotated) -> Span {
    let at = match &function.signature.output {
        ReturnType::Type(_, ty) => ty.span(),
        ReturnType::Default => function.signature.ident.span(),
    };
    at.resolved_at(Span::mixed_site())
}

fn closure(function: &Annotated) -> TokenStream {
    let signature = &function.signature;
    let ident = &signature.ident;
    let arguments: Vec<_> = (0..function.parameters.len())
        .map(|i| format_ident!("__argument{i}", span = Span::mixed_site()))
        .collect();
    let types = function.parameters.iter().enumerate().map(|(index, ty)| {
        if index == 0 && function.role != Role::Supplier {
            quote_spanned!(ty.span()=> ::streambind::__private::First<#ty>)
        } else {
            quote_spanned!(ty.span()=> ::streambind::__private::Later<#ty>)
        }
    });

    let at = result_span(function);
    let mut call = quote_spanned!(at=> #ident(#(#arguments),*));
    if function.is_blocking {
        call = quote_spanned!(at=> ::streambind::__private::blocking(move || #call).await?);
    } else if signature.asyncness.is_some() {
        call = quote_spanned!(at=> #call.await);
    }

    let value = Ident::new("__value", at);
    let sort = |step: &str| {
        let step = Ident::new(step, at);
        quote_spanned!(at=> ::streambind::__private::sorter(&#value).#step(#value))
    };
    let (result, option, outputs, items) =
        (sort("result"), sort("option"), sort("outputs"), sort("items"));
    let ok = quote_spanned!(at=> ::core::result::Result::<_, ::streambind::HandlerError>::Ok);
    let into_outputs = quote_spanned! {at=>
        let #value = #result?;
        let ::core::option::Option::Some(#value) = #option else {
            return #ok(::streambind::Outputs::none());
        };
        let #value = #result?;
        #ok(#outputs)
    };
    let finish = match function.role {
        Role::Function => into_outputs,
        Role::Consumer => quote_spanned!(at=> #ok(::streambind::__private::nothing(#result?))),
        Role::Supplier => quote_spanned! {at=>
            let #value = #result?;
            #ok(#items.map(|#value| { #into_outputs }))
        },
    };
    let body = quote_spanned!(at=> ::streambind::__private::sendable(async move { let #value = #call; #finish }));
    quote_spanned!(ident.span().resolved_at(Span::mixed_site())=> |#(#arguments: #types),*| #body)
}
