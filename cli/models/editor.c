#include "editor.h"

#include <langinfo.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

#include "base/library.h"
#include "base/sizes.h"

// ---- What is used of histedit.h ----

enum {
    EL_PROMPT = 0,
    EL_EDITOR = 2,
    EL_SIGNAL = 3,
    EL_BIND = 4,
    EL_SETTY = 8,
    EL_ADDFN = 9,
    EL_HIST = 10
};
enum { CC_NEWLINE = 1, CC_REFRESH = 4 };
enum { H_SETSIZE = 1, H_ENTER = 10 };

typedef struct EditLine EditLine;
typedef struct History History;

typedef struct HistEvent {
    int number;
    const char *string;
} HistEvent;

typedef struct libedit {
    EditLine *(*el_init)(const char *program, FILE *in, FILE *out, FILE *errors);
    void (*el_end)(EditLine *);
    int (*el_set)(EditLine *, int setting, ...);
    int (*el_wset)(EditLine *, int setting, ...);
    int (*el_source)(EditLine *, const char *path);
    const char *(*el_gets)(EditLine *, int *count);
    int (*el_wgetc)(EditLine *, wchar_t *);
    int (*el_winsertstr)(EditLine *, const wchar_t *);
    History *(*history_init)(void);
    void (*history_end)(History *);
    int (*history)(History *, HistEvent *, int action, ...);
} libedit;

#ifdef __APPLE__
#define LIBEDIT "libedit.3.dylib"
#define UTF8_LOCALE "UTF-8"
#else
#define LIBEDIT "libedit.so.2" // Debian's name; elsewhere it is libedit.so.0
#define UTF8_LOCALE "C.UTF-8"
#endif

// ---- The editor ----

// While this mode is on, the terminal puts what is pasted between two marks.
#define BRACKET_PASTES "\033[?2004h"
#define STOP_BRACKETING "\033[?2004l"

enum { MOST_REMEMBERED = 1000 };

// libedit's callbacks have no argument for it.
static struct {
    libedit api;
    EditLine *line;
    History *history;
    const char *prompt;
    bool is_cancelled;
} editor;

static const char *get_prompt(EditLine *line) {
    (void)line;
    return editor.prompt;
}

static void insert(EditLine *line, wchar_t character) {
    editor.api.el_winsertstr(line, (const wchar_t[]){character, 0});
}

static unsigned char take_paste(EditLine *line, wint_t key) {
    static const wchar_t end[] = L"\033[201~";
    size_t matched = 0;
    for (wchar_t next, previous = (wchar_t)key;
         end[matched] && editor.api.el_wgetc(line, &next) == 1; previous = next) {
        if (next != end[matched]) {
            for (size_t i = 0; i < matched; i++)
                insert(line, end[i]);
            matched = 0;
        }
        if (next == end[matched])
            matched++;
        else if (next != '\n' || previous != '\r')
            insert(line, next == '\r' ? '\n' : next);
    }
    return CC_REFRESH;
}

static unsigned char break_line(EditLine *line, wint_t key) {
    (void)key;
    insert(line, '\n');
    return CC_REFRESH;
}

static unsigned char cancel(EditLine *line, wint_t key) {
    (void)line, (void)key;
    editor.is_cancelled = true;
    return CC_NEWLINE;
}

// In wide characters, since el_set leaks its copies of a function's name.
static void bind_key(const wchar_t *keys, const wchar_t *name,
                     unsigned char (*action)(EditLine *, wint_t)) {
    editor.api.el_wset(editor.line, EL_ADDFN, name, name, action);
    editor.api.el_wset(editor.line, EL_BIND, keys, name, NULL);
}

static assay_status load(assay_error *error) {
#define SYMBOL(name)                                                                               \
    { #name, offsetof(libedit, name) }
    static const library_symbol symbols[] = {
        SYMBOL(el_init),      SYMBOL(el_end),      SYMBOL(el_set),   SYMBOL(el_wset),
        SYMBOL(el_source),    SYMBOL(el_gets),     SYMBOL(el_wgetc), SYMBOL(el_winsertstr),
        SYMBOL(history_init), SYMBOL(history_end), SYMBOL(history)};
    if (library_load("libedit.so.0", symbols, COUNT_OF(symbols), &editor.api, NULL) == ASSAY_OK)
        return ASSAY_OK;
    return library_load(LIBEDIT, symbols, COUNT_OF(symbols), &editor.api, error);
}

assay_status editor_open(assay_error *error) {
    TRY(load(error));
    // In any other locale, such as a container's, libedit drops or garbles what is not ASCII.
    if (!setlocale(LC_CTYPE, "") || strcmp(nl_langinfo(CODESET), "UTF-8") != 0)
        setlocale(LC_CTYPE, UTF8_LOCALE);
    const libedit *api = &editor.api;
    editor.history = api->history_init();
    editor.line = editor.history ? api->el_init("assay", stdin, stderr, stderr) : NULL;
    if (!editor.line) {
        editor_close();
        return FAIL_NO_MEMORY(error);
    }
    api->history(editor.history, &(HistEvent){0}, H_SETSIZE, MOST_REMEMBERED);
    api->el_set(editor.line, EL_HIST, api->history, editor.history);
    api->el_set(editor.line, EL_PROMPT, get_prompt);
    api->el_set(editor.line, EL_SIGNAL, 1); // so that a signal leaves the terminal as it was
    api->el_set(editor.line, EL_EDITOR, "emacs");
    api->el_set(editor.line, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    api->el_set(editor.line, EL_BIND, "^R", "em-inc-search-prev", NULL);
    api->el_set(editor.line, EL_BIND, "\\e[3~", "ed-delete-next-char", NULL);
    api->el_source(editor.line, NULL); // the user's .editrc
    // Ctrl-C comes as a key, and a pasted line end as it was sent.
    api->el_set(editor.line, EL_SETTY, "-d", "-intr", "-icrnl", "-inlcr", NULL);
    bind_key(L"^C", L"assay-cancel", cancel);
    bind_key(L"\\e[200~", L"assay-paste", take_paste);
    bind_key(L"\\e\\r", L"assay-break-line", break_line);
    return ASSAY_OK;
}

void editor_close(void) {
    if (editor.line)
        editor.api.el_end(editor.line);
    if (editor.history)
        editor.api.history_end(editor.history);
    editor.line = NULL;
    editor.history = NULL;
}

line_event editor_read(const char *prompt, text *line) {
    editor.prompt = prompt;
    editor.is_cancelled = false;
    fputs(BRACKET_PASTES, stderr);
    const char *typed = editor.api.el_gets(editor.line, &(int){0});
    fputs(STOP_BRACKETING, stderr);
    if (editor.is_cancelled || !typed) {
        fputs("\n", stderr);
        return editor.is_cancelled ? LINE_CANCELLED : LINE_ENDED;
    }
    text_add(line, "%s", typed);
    return LINE_ENTERED;
}

void editor_remember(const char *line) {
    editor.api.history(editor.history, &(HistEvent){0}, H_ENTER, line);
}
