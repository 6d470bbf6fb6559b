const SECONDS = { s: 1, m: 60 };

/** The seconds in a duration such as "90s" or "1h30m". */
exports.seconds = (text) => {
  const parts = [text.match(/(\d+)([a-z])/)];
  return parts.reduce((sum, [, count, unit]) => sum + count * SECONDS[unit], 0);
};
