//! The macros that declare functions. They take plain Rust items, so that rustfmt formats what is inside.

/// Declares functions, and a `FUNCTIONS` list of them for their `Subject`.
///
/// ```text
/// functions!(
///     /// Greets someone.
///     ///
///     /// CLI Example: `salt '*' demo.greet Ada`
///     #[function("demo.greet", Instant)]
///     fn greet(_: &mut Context, name: String, #[default_to("Hello")] greeting: String) -> Result<String> {
///         Ok(format!("{greeting}, {name}"))
///     }
/// );
/// ```
///
/// The doc comment is what `sys.doc` prints, and the word after the name is the [`Effect`](super::Effect).
/// Further names follow the first, as in `"demo.greet" | "demo.hail"`. Parameters stand in positional order, and may have any type that is an [`Argument`](super::Argument).
/// A parameter's attributes are calls on the [`Signature`](super::Signature).
macro_rules! functions {
    ($(
        $(#[doc = $doc:literal])+
        #[function($name:literal $(| $alias:literal)*, $effect:ident)]
        fn $function:ident(
            $cx:tt: &mut Context
            $(, $(#[$adjust:ident $how:tt])* $parameter:ident: $type:ty)* $(,)?
        ) -> $output:ty $body:block
    )+) => {
        $(
            $(#[doc = $doc])+
            #[allow(clippy::too_many_arguments, reason = "the parameters are Salt's")]
            fn $function($cx: &mut Context $(, $parameter: $type)*) -> $output $body
        )+

        pub const FUNCTIONS: &[$crate::function::Function] = $crate::function::entries![$($name $($alias)* => $crate::function::Function {
            name: $name,
            main_name: $name,
            effect: $crate::function::Effect::$effect,
            doc_comment: concat!($($doc, "\n"),+),
            declare: |_signature| {$(
                <$type as $crate::function::Argument>::declare(stringify!($parameter), _signature);
                $(_signature.$adjust $how;)*
            )*},
            body: |cx, _bound| {
                $function(cx $(, $crate::function::Argument::take(stringify!($parameter), _bound)?)*)
                    .map(Into::into)
            },
        }),+];
    };
}

/// Declares states as [`functions!`] does functions, and a `STATES` list of them. Each returns a `Result<Plan>`.
///
/// A module's `mod_watch` is declared as a state too, and takes the watching state's function as `sfun`.
macro_rules! states {
    ($(
        $(#[doc = $doc:literal])+
        #[state($name:literal $(| $alias:literal)*)]
        fn $function:ident(
            $cx:tt: &mut Context
            $(, $(#[$adjust:ident $how:tt])* $parameter:ident: $type:ty)* $(,)?
        ) -> $output:ty $body:block
    )+) => {
        $(
            $(#[doc = $doc])+
            #[allow(clippy::too_many_arguments, reason = "the parameters are Salt's")]
            fn $function($cx: &mut Context $(, $parameter: $type)*) -> $output $body
        )+

        pub const STATES: &[$crate::function::State] = $crate::function::entries![$($name $($alias)* => $crate::function::State {
            name: $name,
            main_name: $name,
            effect: $crate::function::Effect::Changes,
            doc_comment: concat!($($doc, "\n"),+),
            declare: |_signature| {$(
                <$type as $crate::function::Argument>::declare(stringify!($parameter), _signature);
                $(_signature.$adjust $how;)*
            )*},
            body: |cx, _bound| $function(cx $(, $crate::function::Argument::take(stringify!($parameter), _bound)?)*),
        }),+];
    };
}

/// Lists an entry under each of its names.
macro_rules! entries {
    ($($($name:literal)+ => $entry:expr),+) => {
        &[$($($crate::function::Function { name: $name, ..$entry }),+),+]
    };
}

/// Declares parameters that several functions share, as a struct that each takes in their place.
macro_rules! argument_group {
    (
        $(#[$attribute:meta])*
        pub struct $group:ident {$(
            $(#[$adjust:ident $how:tt])*
            $visibility:vis $field:ident: $type:ty,
        )+}
    ) => {
        $(#[$attribute])*
        pub struct $group {
            $($visibility $field: $type,)+
        }

        impl $crate::function::Argument for $group {
            fn declare(_: &'static str, signature: &mut $crate::function::Signature) {$(
                <$type as $crate::function::Argument>::declare(stringify!($field), signature);
                $(signature.$adjust $how;)*
            )+}

            fn take(_: &'static str, bound: &mut $crate::function::Bound) -> $crate::error::Result<Self> {
                Ok(Self { $($field: $crate::function::Argument::take(stringify!($field), bound)?,)+ })
            }
        }
    };
}

pub(crate) use {argument_group, entries, functions, states};
