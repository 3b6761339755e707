\getenv password HUB_REPORT_PASSWORD
CREATE ROLE dashboards LOGIN PASSWORD :'password';
-- A query that stayed open would hold up the next upgrade's migration.
ALTER ROLE dashboards SET statement_timeout = '1min';
ALTER ROLE dashboards SET idle_in_transaction_session_timeout = '1min';
