const { seconds } = require("./durations.js");

for (const [text, expected] of [["90s", 90], ["5m", 300], ["2h", 7200], ["1h30m", 5400]]) {
  const actual = seconds(text);
  if (actual === expected) {
    console.log(`ok    ${text}`);
  } else {
    console.log(`FAIL  ${text} is ${expected} seconds, not ${actual}`);
    process.exitCode = 1;
  }
}
