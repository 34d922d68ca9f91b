// A genome in CodeMirror: to read, against its parent, or to edit.

import { html } from "./text.js";
import { useEffect, useRef } from "./vendor/preact.js";

const LANGUAGES = {
  ".py": "python", ".json": "json", ".js": "javascript", ".rs": "rust", ".go": "go", ".jl": "julia", ".r": "r", ".f90": "fortran",
  ".c": "cpp", ".cc": "cpp", ".cpp": "cpp", ".cu": "cpp", ".h": "cpp",
};

/** Shows a genome. With `original` it shows the difference from that, and with `onChange` it can be edited. */
export function Code({ text, original, suffix, label, onChange }) {
  const parent = useRef(), changed = useRef();
  changed.current = onChange;
  useEffect(() => {
    let view, isGone;
    import("./vendor/codemirror.js").then((cm) => {
      if (isGone) return;
      const { EditorState, EditorView } = cm, language = cm[LANGUAGES[suffix.toLowerCase()]];
      const extensions = [
        cm.highlightSpecialChars(),
        cm.syntaxHighlighting(cm.classHighlighter),
        EditorView.contentAttributes.of({ "aria-label": label, tabindex: "0" }),
        language && original == null && cm.lineNumbers(),
        language && cm.StreamLanguage.define({ ...language, tokenTable: { property: cm.tags.propertyName } }),
        cm.indentUnit.of(text.match(/^(\t|  (?=\S)| {4})/m)?.[0] ?? "    "), // as its first indented line has it
        suffix !== ".rows" && EditorView.lineWrapping,
        original != null && cm.unifiedMergeView({ original, mergeControls: false, gutter: false, collapseUnchanged: { margin: 3 } }),
        onChange
          ? [
              cm.history(),
              cm.keymap.of([...cm.defaultKeymap, ...cm.historyKeymap, cm.indentWithTab]),
              EditorView.updateListener.of((update) => update.docChanged && changed.current(update.state.doc.toString())),
            ]
          : [EditorState.readOnly.of(true), EditorView.editable.of(false), cm.keymap.of([{ key: "Mod-a", run: cm.selectAll }])],
      ];
      view = new EditorView({ doc: text, extensions: extensions.filter(Boolean), parent: parent.current });
      if (onChange) view.focus();
    });
    return () => {
      isGone = true;
      view?.destroy();
    };
  }, [onChange ? null : text, original, !onChange]);
  return html`<div class="code ${onChange ? "editing" : ""} ${suffix === ".rows" ? "rows" : ""}" ref=${parent} />`;
}
