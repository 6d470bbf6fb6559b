//! The nodes that a query's tree may have, and each one's fields. Any other field must be empty.

use Slot::{Expression, Modifier, Part, Query, Source};

/// What a field holds: one of these, null, or lists of them.
#[derive(Clone, Copy)]
pub enum Slot {
    Query,
    /// Something in a FROM clause.
    Source,
    Expression,
    Modifier,
    Part(&'static Shape),
}

pub struct Shape {
    /// The fields that hold only words, numbers and flags, with spaces between.
    pub plain: &'static str,
    pub nested: &'static [(&'static str, Slot)],
}

/// The plain fields that any node may have.
pub const COMMON: &str = "class type alias query_location query_location_length";

const fn shape(plain: &'static str, nested: &'static [(&'static str, Slot)]) -> Shape {
    Shape { plain, nested }
}

pub const STATEMENT: Shape = shape("", &[("node", Query)]);
pub const CTE: Shape = shape("aliases materialized", &[("query_node", Query)]);
pub const CALL: Shape = shape(
    "function_name schema catalog distinct is_operator",
    &[NAME, ARGUMENTS, ("filter", Expression), ("order_bys", Modifier)],
);

const NAME: (&str, Slot) = ("qualified_name", Part(&shape("path", &[])));
const ARGUMENTS: (&str, Slot) = ("arguments", Part(&shape("name", &[("expression", Expression)])));
const MODIFIERS: (&str, Slot) = ("modifiers", Modifier);
const ORDER: Slot = Part(&shape("null_order", &[("expression", Expression)]));
const COLUMN: Slot = Part(&shape("table column", &[]));
const SAMPLE: (&str, Slot) = (
    "sample",
    Part(&shape(
        "is_percentage method seed repeatable sample_rate",
        &[("sample_size", Part(&shape("is_null value", &[("type", Part(&shape("id", &[])))])))],
    )),
);
const PIVOT_COLUMN: Slot = Part(&shape(
    "unpivot_names",
    &[("pivot_expressions", Expression), ("entries", Part(&shape("", &[("star_expr", Expression)])))],
));

/// By `type`. The walk takes `cte_map` and a recursive CTE's `right` itself, since they change the scope.
pub const QUERIES: &[(&str, Shape)] = &[
    (
        "SELECT_NODE",
        shape(
            "group_sets aggregate_handling",
            &[
                MODIFIERS,
                SAMPLE,
                ("select_list", Expression),
                ("from_table", Source),
                ("where_clause", Expression),
                ("group_expressions", Expression),
                ("having", Expression),
                ("qualify", Expression),
            ],
        ),
    ),
    ("SET_OPERATION_NODE", shape("setop_type setop_all", &[MODIFIERS, ("children", Query)])),
    ("RECURSIVE_CTE_NODE", shape("cte_name union_all aliases", &[MODIFIERS, ("left", Query)])),
];

/// By `type`. The walk takes a table function's `function` itself, since its list of names is another.
pub const SOURCES: &[(&str, Shape)] = &[
    ("EMPTY", shape("", &[])),
    ("BASE_TABLE", shape("table_name column_name_alias", &[SAMPLE, NAME])),
    ("SUBQUERY", shape("column_name_alias", &[SAMPLE, ("subquery", Part(&STATEMENT))])),
    ("EXPRESSION_LIST", shape("expected_names", &[SAMPLE, ("values", Expression)])),
    ("TABLE_FUNCTION", shape("column_name_alias with_ordinality", &[SAMPLE])),
    (
        "JOIN",
        shape(
            "join_type ref_type using_columns is_implicit nearest_count nearest_order_type",
            &[SAMPLE, ("left", Source), ("right", Source), ("condition", Expression)],
        ),
    ),
    (
        "PIVOT",
        shape(
            "unpivot_names groups column_name_alias include_nulls",
            &[SAMPLE, ("source", Source), ("aggregates", Expression), ("pivots", PIVOT_COLUMN)],
        ),
    ),
    // DESCRIBE and SUMMARIZE of a query. SHOW has a `table_name` or no query.
    ("SHOW_REF", shape("show_type", &[("query", Query), ("qualified_name", Part(&shape("", &[])))])),
];

/// By `type`.
pub const MODIFIER_KINDS: &[(&str, Shape)] = &[
    ("ORDER_MODIFIER", shape("", &[("orders", ORDER)])),
    ("DISTINCT_MODIFIER", shape("", &[("distinct_on_targets", Expression)])),
    ("LIMIT_MODIFIER", shape("limit_type", &[("limit", Expression), ("offset", Expression)])),
];

/// By `class`.
pub const EXPRESSIONS: &[(&str, Shape)] = &[
    ("CONSTANT", shape("", &[("literal", Part(&shape("kind text", &[])))])),
    ("COLUMN_REF", shape("column_names", &[])),
    ("POSITIONAL_REFERENCE", shape("index", &[])),
    ("FUNCTION", CALL),
    ("OPERATOR", shape("", &[("children", Expression)])),
    ("CONJUNCTION", shape("", &[("children", Expression)])),
    ("COMPARISON", shape("", &[("left", Expression), ("right", Expression)])),
    ("BETWEEN", shape("", &[("input", Expression), ("lower", Expression), ("upper", Expression)])),
    ("CAST", shape("try_cast", &[("child", Expression), ("type_expr", Expression)])),
    ("TYPE", shape("type_name", &[NAME, ("children", Expression)])),
    ("COLLATE", shape("collation", &[("child", Expression)])),
    ("LAMBDA", shape("syntax_type", &[("lhs", Expression), ("expr", Expression)])),
    (
        "SUBQUERY",
        shape("subquery_type comparison_type", &[("subquery", Part(&STATEMENT)), ("child", Expression)]),
    ),
    (
        "CASE",
        shape(
            "",
            &[
                ("case_checks", Part(&shape("", &[("when_expr", Expression), ("then_expr", Expression)]))),
                ("else_expr", Expression),
            ],
        ),
    ),
    (
        "STAR",
        shape(
            "relation_name exclude_list columns",
            &[
                ("expr", Expression),
                ("qualified_exclude_list", COLUMN),
                ("replace_list", Part(&shape("key", &[("value", Expression)]))),
                ("rename_list", Part(&shape("value", &[("key", COLUMN)]))),
            ],
        ),
    ),
    (
        "WINDOW",
        shape(
            "function_name start end ignore_nulls has_ignore_nulls exclude_clause distinct",
            &[
                NAME,
                ARGUMENTS,
                ("partitions", Expression),
                ("orders", ORDER),
                ("arg_orders", ORDER),
                ("start_expr", Expression),
                ("end_expr", Expression),
                ("filter_expr", Expression),
            ],
        ),
    ),
];
