INSERT INTO ${table} VALUES (3, 'from; a file');
-- the end;
