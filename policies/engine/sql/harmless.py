"""The built-in functions that are known to change nothing, and to read no table or file."""

from policies.engine.sql.names import Name

_EVERYWHERE = """
abs acos asin atan atan2 avg cast ceil ceiling char coalesce concat concat_ws cos count cume_dist
current_time current_timestamp date decimal degrees dense_rank exp first_value float floor format lag
last_value lead length ln log log10 lower ltrim max min mod nth_value ntile nullif numeric octet_length
percent_rank pi pow power radians rank replace round row_number rtrim sign sin sqrt substr substring sum tan
time trim upper varchar
"""
_POSTGRES = """
age array_agg array_append array_cat array_length array_lower array_position array_positions array_prepend
array_remove array_replace array_to_json array_to_string array_upper ascii bit bit_and bit_length bit_or
bool_and bool_or btrim cardinality cbrt char_length character character_length chr clock_timestamp corr
covar_pop covar_samp cube current_database current_schema date_bin date_part date_trunc daterange decode div
encode every extract gcd gen_random_uuid generate_series generate_subscripts greatest grouping initcap
int4range int8range interval isempty isfinite json_agg json_array_elements json_array_elements_text
json_array_length json_build_array json_build_object json_each json_each_text json_extract_path
json_extract_path_text json_object_agg json_object_keys json_typeof jsonb_agg jsonb_array_elements
jsonb_array_elements_text jsonb_array_length jsonb_build_array jsonb_build_object jsonb_each jsonb_each_text
jsonb_extract_path jsonb_extract_path_text jsonb_object_agg jsonb_object_keys jsonb_path_exists
jsonb_path_query jsonb_path_query_array jsonb_path_query_first jsonb_pretty jsonb_set jsonb_strip_nulls
jsonb_typeof justify_days justify_hours justify_interval lcm least left localtime localtimestamp lpad
make_date make_interval make_time make_timestamp make_timestamptz md5 mode now num_nonnulls num_nulls numrange
overlay percentile_cont percentile_disc pg_size_pretty pg_typeof phraseto_tsquery plainto_tsquery position
quote_ident quote_literal random regexp_count regexp_like regexp_match regexp_matches regexp_replace
regexp_split_to_array regexp_split_to_table regexp_substr regr_avgx regr_avgy regr_count regr_intercept
regr_r2 regr_slope repeat reverse right rollup row_to_json rpad sha256 split_part starts_with
statement_timestamp stddev stddev_pop stddev_samp string_agg string_to_array strpos timestamp timestamptz
timezone to_char to_date to_hex to_json to_jsonb to_number to_timestamp to_tsquery to_tsvector translate trunc
ts_headline ts_rank tsrange tstzrange unnest var_pop var_samp variance version websearch_to_tsquery
width_bucket
"""
_MYSQL = """
adddate addtime any_value ascii bin binary bit_and bit_count bit_or bit_xor char_length character_length conv
convert convert_tz crc32 curdate current_date curtime database date_add date_format date_sub datediff datetime
day dayname dayofmonth dayofweek dayofyear elt extract field find_in_set from_days from_unixtime greatest
group_concat grouping hex hour if ifnull instr isnull json_array json_arrayagg json_contains
json_contains_path json_extract json_keys json_length json_object json_objectagg json_type json_unquote
json_valid json_value last_day lcase least left locate log2 lpad makedate maketime match md5 microsecond mid
minute month monthname now period_add period_diff position quarter rand regexp_instr regexp_like
regexp_replace regexp_substr repeat reverse right rpad sec_to_time second sha1 sha2 space std stddev
stddev_pop stddev_samp str_to_date strcmp subdate substring_index subtime sysdate time_format time_to_sec
timediff timestamp timestampadd timestampdiff to_days truncate ucase unhex unix_timestamp utc_date
utc_timestamp uuid var_pop var_samp variance version week weekday weekofyear year yearweek
"""
_SQLITE = """
datetime glob group_concat hex ifnull iif instr json json_array json_array_length json_each json_extract
json_group_array json_group_object json_insert json_object json_patch json_quote json_remove json_replace
json_set json_tree json_type json_valid julianday log2 printf quote random sqlite_version strftime string_agg
timediff total trunc typeof unicode unixepoch generate_series
"""
FUNCTIONS = {
    "postgres": frozenset((_EVERYWHERE + _POSTGRES).split()),
    "mysql": frozenset((_EVERYWHERE + _MYSQL).split()),
    "sqlite": frozenset((_EVERYWHERE + _SQLITE).split()),
}


def is_harmless(function: Name, dialect: str) -> bool:
    is_built_in = not function.schema or (dialect, function.schema) == ("postgres", "pg_catalog")
    name = function.name.lower() if dialect == "mysql" else function.name
    return is_built_in and name in FUNCTIONS[dialect]


def shows_other_tables(table: Name, dialect: str) -> bool:
    """Say whether it is one of the database's own tables that hold values from the others."""
    name = table.name.lower()
    if dialect == "postgres":
        return name.startswith(("pg_stats", "pg_statistic", "pg_toast"))
    if dialect == "mysql":
        return name in ("column_statistics", "column_stats", "innodb_ft_index_cache", "innodb_ft_index_table")
    return name.startswith(("sqlite_stat", "sqlite_dbpage", "sqlite_dbdata", "pragma_"))
