const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  js.configs.recommended,
  {
    files: ["runtime/console/**/*.js"],
    languageOptions: { globals: globals.browser },
  },
  {
    files: ["eslint.config.cjs"],
    languageOptions: { globals: globals.node },
  },
];
