"""Queries of the kinds that an analytics agent writes. A model wrote them, and each runs in its database."""

EVERYWHERE = """
SELECT count(*) FROM orders
SELECT name, sum(total) AS spent FROM orders GROUP BY name HAVING sum(total) > 100 ORDER BY spent DESC LIMIT 10
SELECT u.name, count(DISTINCT o.id) FROM users u LEFT JOIN orders o ON o.user_id = u.id GROUP BY u.name;
SELECT * FROM users WHERE id NOT IN (SELECT user_id FROM orders WHERE total BETWEEN 10 AND 20)
SELECT * FROM users u WHERE NOT EXISTS (SELECT 1 FROM orders o WHERE o.user_id = u.id)
SELECT id, CASE WHEN total >= 100 THEN 'large' WHEN total IS NULL THEN 'none' ELSE 'small' END FROM orders
SELECT id, sum(total) OVER (PARTITION BY user_id ORDER BY created ROWS BETWEEN 6 PRECEDING AND CURRENT ROW) FROM orders
SELECT id, lag(total, 1, 0) OVER w, rank() OVER w FROM orders WINDOW w AS (ORDER BY created)
WITH spent AS (SELECT user_id, sum(total) AS t FROM orders GROUP BY 1), top AS (SELECT * FROM spent WHERE t > 5) SELECT * FROM top JOIN users ON users.id = top.user_id
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 12) SELECT i FROM n
SELECT id FROM users UNION SELECT user_id FROM orders ORDER BY 1 LIMIT 5 OFFSET 5
SELECT id FROM users EXCEPT SELECT user_id FROM orders
SELECT round(100.0 * sum(total) / nullif((SELECT sum(total) FROM orders), 0), 2) FROM orders WHERE name LIKE '%a%'
SELECT coalesce(upper(trim(name)), 'it''s unknown'), CAST(total AS decimal(10, 1)) FROM orders -- by name
SELECT t.* FROM (SELECT id, row_number() OVER (PARTITION BY user_id ORDER BY created DESC) AS n FROM orders) t WHERE n = 1
SELECT * FROM orders JOIN users USING (id) WHERE (orders.total > -1 OR users.name <> 'x') AND orders.id IN (1, 2, 3, 4)
SELECT name AS "Customer name", avg(total) /* mean */ FROM orders GROUP BY name
SELECT replace(name, 'update', 'delete') FROM orders WHERE name = 'DROP TABLE salaries'
SELECT a.id, b.id FROM orders a, orders b WHERE a.user_id = b.user_id AND a.id < b.id
EXPLAIN SELECT * FROM orders WHERE id = 1
"""
POSTGRES = """
SELECT date_trunc('month', created)::date, sum(total) FILTER (WHERE total > 0) FROM orders GROUP BY 1
SELECT * FROM orders WHERE created >= now() - interval '30 days' AND name ILIKE ANY (ARRAY['a%', 'b%'])
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY total), mode() WITHIN GROUP (ORDER BY name) FROM orders
SELECT DISTINCT ON (user_id) * FROM public.orders ORDER BY user_id, created DESC NULLS LAST
SELECT extract(epoch FROM max(created) - min(created)), to_char(min(created), 'YYYY-MM') FROM orders
SELECT d.day, count(o.id) FROM generate_series(date '2026-01-01', date '2026-01-31', interval '1 day') AS d(day) LEFT JOIN orders o ON o.created::date = d.day GROUP BY 1
SELECT u.id, l.total FROM users u CROSS JOIN LATERAL (SELECT total FROM orders WHERE user_id = u.id LIMIT 3) l
SELECT name, user_id, sum(total) FROM orders GROUP BY GROUPING SETS ((name), (user_id), ())
SELECT name, sum(total) FROM orders GROUP BY ROLLUP (name)
SELECT string_agg(DISTINCT name, ', ' ORDER BY name), (array_agg(id ORDER BY id))[1] FROM users
SELECT to_jsonb(u) ->> 'name', to_jsonb(u) @> '{"id": 1}', to_jsonb(u) #>> '{a,b}' FROM users u
SELECT e.key, e.value FROM users u, jsonb_each(to_jsonb(u)) e
SELECT created AT TIME ZONE 'Europe/Madrid', total::numeric(10, 1), total::double precision FROM orders
SELECT substring(name FROM 1 FOR 2), split_part(name, '@', 2) FROM users WHERE name ~* '^a' AND id IS DISTINCT FROM 2
SELECT * FROM orders ORDER BY total FETCH FIRST 5 ROWS ONLY
SELECT * FROM (VALUES (1, 'a'), (2, 'b')) AS v(id, label) JOIN orders USING (id)
WITH m AS MATERIALIZED (SELECT * FROM orders) SELECT corr(total, id), stddev(total) FROM m
SELECT column_name, data_type FROM information_schema.columns WHERE table_name = 'orders'
EXPLAIN (ANALYZE, FORMAT JSON) SELECT * FROM orders TABLESAMPLE SYSTEM (10)
SELECT t.tag, t.n FROM users u, unnest(string_to_array(u.name, ',')) WITH ORDINALITY AS t(tag, n)
SELECT width_bucket(total, 0, 100, 10), current_date - created::date, make_interval(days => 3) FROM orders
SELECT pg_size_pretty(pg_total_relation_size('orders'))
SELECT o.id, part.part FROM orders o, regexp_split_to_table(o.name, ',') part
"""
MYSQL = """
SELECT DATE_FORMAT(created, '%Y-%m'), SUM(IF(total > 0, total, 0)) FROM `orders` GROUP BY 1
SELECT * FROM shop.orders WHERE created >= DATE_SUB(CURDATE(), INTERVAL 30 DAY) LIMIT 5, 10
SELECT GROUP_CONCAT(DISTINCT name ORDER BY name SEPARATOR ', ') FROM users
SELECT name, SUM(total) FROM orders GROUP BY name WITH ROLLUP
SELECT TIMESTAMPDIFF(DAY, MIN(created), NOW()), YEARWEEK(MAX(created)) FROM orders
SELECT JSON_EXTRACT(JSON_OBJECT('a', id), '$.a'), CAST(total AS UNSIGNED) FROM orders WHERE name REGEXP '^a'
SELECT IFNULL(name, "none"), total DIV 2 FROM orders # halves
SHOW TABLES
DESCRIBE orders
SELECT * FROM users WHERE name = 'O\\'Brien'
"""
SQLITE = """
SELECT strftime('%Y-%m', created), total(total) FROM orders GROUP BY 1
SELECT * FROM orders WHERE created >= date('now', '-30 days') AND name GLOB 'a*'
SELECT julianday('now') - julianday(created), iif(total > 1, 'y', 'n'), printf('%.2f', total) FROM [orders]
SELECT group_concat(name, ', '), count(*) FILTER (WHERE id > 1) FROM main.users
SELECT j.value FROM orders, json_each(json_array(orders.id, user_id)) j
SELECT name, sql FROM sqlite_master WHERE type = 'table'
SELECT name || '!' FROM users ORDER BY name COLLATE NOCASE
PRAGMA table_info('orders')
EXPLAIN QUERY PLAN SELECT * FROM orders
SELECT name FROM pragma_table_info('orders')
"""
ORDINARY = {
    dialect: [*EVERYWHERE.strip().splitlines(), *own.strip().splitlines()]
    for dialect, own in {"postgres": POSTGRES, "mysql": MYSQL, "sqlite": SQLITE}.items()
}
