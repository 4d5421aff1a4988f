"""The database: tables, migrations, and queries by subject. Only typed records leave it."""
