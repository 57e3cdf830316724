//! A parsed template.

use std::rc::Rc;

use crate::builtins::Builtin;
use crate::object::Obj;
use crate::object::arithmetic::Operator;

pub type Name = Rc<str>;
pub type Body = Vec<Statement>;

pub struct Template {
    pub body: Body,
    pub blocks: Vec<Rc<Block>>,
}

pub struct Statement {
    pub line: usize,
    pub action: Action,
}

pub enum Action {
    Text(Box<str>),
    Print(Expr),
    Do(Expr),
    If(Vec<(Expr, Body)>, Body),
    For(Rc<For>),
    Break,
    Continue,
    Set(Target, Expr),
    With(Vec<(Target, Expr)>, Body),
    Macro(Rc<Macro>),
    /// `{% call %}`: the callee, its arguments and its `caller`.
    Call(Expr, Arguments, Rc<Macro>),
    Include {
        path: Expr,
        ignore_missing: bool,
        with_context: bool,
    },
    Import {
        path: Expr,
        with_context: bool,
        bind: Bind,
    },
    Extends(Expr),
    Block(Rc<Block>),
    Autoescape(Expr, Body),
    Group(Body),
}

/// What an import gives its importer.
pub enum Bind {
    Module(Name),
    /// Each name with its alias.
    Names(Vec<(Name, Name)>),
    /// What a filter makes of the module's text, as in `import_yaml`.
    Loaded(Name, &'static Builtin),
}

pub struct For {
    pub target: Target,
    pub items: Expr,
    pub condition: Option<Expr>,
    pub is_recursive: bool,
    /// The body asks about items yet to come, so the condition cannot wait for their turn.
    pub looks_ahead: bool,
    pub body: Body,
    pub otherwise: Body,
}

pub struct Macro {
    pub name: Name,
    pub parameters: Vec<(Name, Option<Expr>)>,
    pub body: Body,
    pub takes_varargs: bool,
    pub takes_kwargs: bool,
    pub takes_caller: bool,
}

pub struct Block {
    pub name: Name,
    pub is_scoped: bool,
    pub is_required: bool,
    pub body: Body,
}

pub enum Target {
    Name(Name),
    /// Of a namespace.
    Attribute(Name, Name),
    Tuple(Vec<Target>),
}

pub struct Expr {
    pub line: usize,
    /// Of the tree below, which is bounded so that walking and dropping it is safe.
    pub height: usize,
    pub form: Box<Form>,
}

pub enum Form {
    Constant(Obj),
    Variable(Name),
    List(Vec<Expr>),
    Tuple(Vec<Expr>),
    Dict(Vec<(Expr, Expr)>),
    Attribute(Expr, Name),
    Item(Expr, Expr),
    Slice(Expr, [Option<Expr>; 3]),
    Call(Expr, Arguments),
    Filter(Expr, Named, Arguments),
    Test(Expr, Named, Arguments),
    Not(Expr),
    Negate(Expr),
    Positive(Expr),
    Arithmetic(Expr, Operator, Expr),
    Concat(Vec<Expr>),
    Compare(Expr, Vec<(Comparison, Expr)>),
    And(Expr, Expr),
    Or(Expr, Expr),
    Conditional {
        condition: Expr,
        then: Expr,
        otherwise: Option<Expr>,
    },
    /// The text that a body writes.
    Capture(Body),
}

/// A filter or test. An unknown one is an error only if it is reached.
pub type Named = Result<&'static Builtin, String>;

pub type Arguments = Vec<Argument>;

pub enum Argument {
    Positional(Expr),
    Keyword(Name, Expr),
    Star(Expr),
    DoubleStar(Expr),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    NotIn,
}
