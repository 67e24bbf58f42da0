"""The fixed limits. docs/settings.md lists them, with what happens past each."""

MESSAGE_BYTES = 8 << 20
BATCH_BYTES = 128 << 20  # of a compressed Kafka batch, unpacked
KAFKA_KEY_BYTES = 16 << 10
INPUT_TOPICS = 50
NESTING = 64
TEXT_BYTES = 1024  # of an id, a key or a level
COLUMNS = 1000
LAG_RECORDS = 100_000  # that a key keeps for its lags
FORMULA_CHARACTERS = 50_000
MAGNITUDE = 1e100  # a weighted square of it still fits a float
HTTP_BODY_BYTES = 1 << 20
HTTP_ROWS = 10_000
HTTP_CONNECTIONS = 400
