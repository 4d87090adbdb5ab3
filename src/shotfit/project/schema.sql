CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- A picture's id is its own: `hashes` has those of every file that has held it. `replaces` is the
-- labelled picture that its file held until `changed_at`, which is itself if it was only retouched.
CREATE TABLE pictures (id TEXT PRIMARY KEY, thumbnail BLOB, replaces TEXT, changed_at TEXT);
CREATE TABLE hashes (hash TEXT, picture TEXT, PRIMARY KEY (hash, picture)) WITHOUT ROWID;
-- `digest` is of all the bytes, and keys the features. `hash` is of the pixels. `place` is where it
-- was at the last look: NULL for in the folders, or else 'outside' them, in the 'cloud', or 'away'.
CREATE TABLE files (
    path BLOB PRIMARY KEY, picture TEXT, stamp TEXT, digest BLOB, hash TEXT, size INT, place TEXT
);

-- A field that is removed keeps all its rows. No undo touches the names that it has had.
CREATE TABLE fields (id INTEGER PRIMARY KEY, name TEXT NOT NULL, multiple INT, is_removed INT);
CREATE TABLE field_names (field INT, name TEXT, PRIMARY KEY (field, name));
-- `former` lists the names that it has had, and the ids of the classes merged into it.
CREATE TABLE classes (field INT, id INTEGER PRIMARY KEY AUTOINCREMENT, label TEXT, text TEXT, former TEXT);
-- Class 0 is "none of these" and -1 "skipped". A picture that was given all its keywords has class 0
-- too, where `asked` has a bit for the id of each keyword that it was asked about, in hexadecimal.
-- It has not those of them that have no row, and has not been asked about any other without one.
CREATE TABLE labels (
    field INT, picture TEXT, class INT, has INT, who TEXT, at TEXT, is_imported INT, is_firm INT,
    asked TEXT, PRIMARY KEY (field, picture, class)
);
-- What a table, a folder or a list last said of a picture or a class.
CREATE TABLE imported (field INT, item TEXT, said TEXT, PRIMARY KEY (field, item));
-- `changes` lists [field, table, key, rows before, rows after]. `state` is done, undone or dropped.
CREATE TABLE steps (id INTEGER PRIMARY KEY, key TEXT, title TEXT, state TEXT, changes TEXT);
CREATE INDEX steps_by_key ON steps (key);

-- No undo touches these five. A set is the guesses that a check covers, in the order of drawing.
-- Its `risk` is NULL if version 0.2 concluded it. Lowering a target adds a row to `checks`.
CREATE TABLE guess_sets (
    id INTEGER PRIMARY KEY, field INT, attempt INT, risk REAL, seed TEXT, rate REAL, taught INT,
    newest_class INT
);
-- For keywords the class is 0, and `keywords` lists each [id, confidence].
CREATE TABLE guesses (guess_set INT, picture TEXT, class INT, confidence REAL, keywords TEXT);
CREATE TABLE checks (id INTEGER PRIMARY KEY, guess_set INT, target REAL, who TEXT, at TEXT);
-- `wrong` and `missing` list the ids of keywords.
CREATE TABLE answers (
    guess_set INT, picture TEXT, class INT, is_right INT, who TEXT, at TEXT, wrong TEXT, missing TEXT,
    PRIMARY KEY (guess_set, picture)
);
-- At most `mistakes` are wrong among the guesses after the first `answered`. A pass assures those.
-- `merges` lists each [class, the one that it was merged into] of that time.
CREATE TABLE verdicts (
    check_id INTEGER PRIMARY KEY, passed INT, is_stopped INT, answered INT, mistakes INT,
    merges TEXT, at TEXT
);
