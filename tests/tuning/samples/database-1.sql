PRAGMA application_id = 1802660985;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE records (
    problem TEXT NOT NULL,
    device TEXT NOT NULL,
    threads INTEGER NOT NULL,
    solver TEXT NOT NULL,
    version INTEGER NOT NULL,
    config TEXT NOT NULL,
    status TEXT NOT NULL,
    seconds REAL,
    prepared_seconds REAL,
    searched INTEGER NOT NULL,
    note TEXT NOT NULL,
    PRIMARY KEY (problem, device, threads, solver, version, config)
) WITHOUT ROWID;
INSERT INTO "records" VALUES('conv x=1x64x56x56 w=64x64x3x3 padding=1','cpu sample, 512-bit vectors, 1024 KiB L2',2,'acme.fast3x3',3,'{}','failed',NULL,NULL,0,'it changed its input x');
INSERT INTO "records" VALUES('conv x=1x64x56x56 w=64x64x3x3 padding=1','cpu sample, 512-bit vectors, 1024 KiB L2',2,'naive.conv',1,'{}','dropped',0.06,0.06,0,'far behind, so timed only once');
INSERT INTO "records" VALUES('conv x=1x64x56x56 w=64x64x3x3 padding=1','cpu sample, 512-bit vectors, 1024 KiB L2',2,'toy.tiled',1,'{"order": "rows", "tile": [4, 8]}','timed',0.00035,0.00031,1,'');
COMMIT;
