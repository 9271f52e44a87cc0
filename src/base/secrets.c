/* A credential is known by the name before it, by its place in a URL, or by its issuer's prefix. One argument can hold
 * a whole script, a JSON text or an HTTP header, so each is searched through. */
#include "base/secrets.h"

#include <string.h>
#include <strings.h>

#include "base/array.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define NAME_CHARACTERS LOWER UPPER "0123456789_-."
#define BLANKS " \t"

struct name {
    const char *start;
    size_t size;
};

static bool ends_in(struct name name, const char *ending)
{
    size_t size = strlen(ending);
    return name.size >= size && strncasecmp(name.start + name.size - size, ending, size) == 0;
}

static bool is(struct name name, const char *text)
{
    return name.size == strlen(text) && ends_in(name, text);
}

/* API_KEY_PROD, but not API_KEY_FILE, which only tells where it is. */
static bool qualifies_a_secret(struct name name)
{
    static const char *const parts[] = { "API_KEY_",      "SECRET_",     "PASSWORD_",  "HF_TOKEN_",
                                         "ACCESS_TOKEN_", "AUTH_TOKEN_", "API_TOKEN_", "AUTH_HEADER" };
    for (size_t i = 0; i < GGSCOPE_COUNT(parts); i++)
        if (memmem(name.start, name.size, parts[i], strlen(parts[i])))
            return !ends_in(name, "_FILE") && !ends_in(name, "_PATH") && !ends_in(name, "_DIR");
    return false;
}

static bool names_a_secret(struct name name)
{
    static const char *const endings[] = { "key",           "token",      "password",   "passwd",
                                           "secret",        "passphrase", "credential", "credentials",
                                           "authorization", "cookie",     "apikeys" };
    /* These end too many other words, so they count only as words of their own. */
    static const char *const last_words[] = { "keys", "secrets",   "pass", "auth", "bearer",
                                              "sig",  "signature", "pat",  "jwt" };
    if (ggscope_starts_with(name.start, "tokenizer.")) /* --override-kv tokenizer.ggml.add_bos_token=bool:false */
        return false;
    while (name.size && strchr("0123456789_", name.start[name.size - 1])) /* API_KEY_2 */
        name.size--;
    for (size_t i = 0; i < GGSCOPE_COUNT(endings); i++)
        if (ends_in(name, endings[i]))
            return true;
    for (size_t i = 0; i < GGSCOPE_COUNT(last_words); i++) {
        size_t size = strlen(last_words[i]);
        if (ends_in(name, last_words[i]) && (name.size == size || strchr("-_.", name.start[name.size - size - 1])))
            return true;
    }
    if (is(name, "pwd"))
        return !ggscope_starts_with(name.start, "PWD");
    /* The first is llama.cpp's short --hf-token. */
    return is(name, "-hft") || ends_in(name, "_pwd") || ends_in(name, "-pwd") || qualifies_a_secret(name);
}

/* HF_TOKEN as a word of its own, as in fish's `set -x HF_TOKEN X` and bubblewrap's `--setenv HF_TOKEN X`. */
static bool is_a_secret_variable(struct name name)
{
    return strspn(name.start, UPPER "0123456789_") == name.size && memchr(name.start, '_', name.size) &&
           names_a_secret(name);
}

/* One of curl's short options, alone or after some of its usual switches: -u, -su. */
static bool is_curl_option(struct name option, const char *letter)
{
    return option.size > 1 && option.start[0] == '-' && ends_in(option, letter) &&
           strspn(option.start + 1, "fikLsSv") == option.size - 2;
}

/* curl's ways to log in: -u NAME:PASSWORD, and the cookie of -b NAME=VALUE. */
static bool takes_a_login(struct name option)
{
    return is_curl_option(option, "u") || is_curl_option(option, "b") || is(option, "--user") ||
           is(option, "--proxy-user");
}

/* Other programs use those options for a plain name or number, so the value's form counts too. */
static bool is_login(struct name option, const char *value, size_t size)
{
    return takes_a_login(option) && memchr(value, is_curl_option(option, "b") ? '=' : ':', size);
}

static bool is_issued_token(struct name name)
{
    static const char *const prefixes[] = {
        "hf_", "sk-", "ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "AKIA", "eyJ"
    };
    for (size_t i = 0; name.size >= 20 && i < GGSCOPE_COUNT(prefixes); i++)
        if (ggscope_starts_with(name.start, prefixes[i]))
            /* A file's name has a dot. So has a JSON Web Token, the last in the list. */
            return i + 1 == GGSCOPE_COUNT(prefixes) || !memchr(name.start, '.', name.size - 1);
    return false;
}

static size_t quote_size(const char *at)
{
    size_t backslashes = strspn(at, "\\");
    return at[backslashes] == '"' || at[backslashes] == '\'' ? backslashes + 1 : 0;
}

/* The end of the text that the quote at `at` opens, or NULL if it is never closed. */
static const char *closing_quote(const char *at, size_t size)
{
    for (const char *end = at + size; *end; end++) {
        if (strncmp(end, at, size) == 0)
            return end;
        end += *end == '\\' && end[1] && *at != '\'';
    }
    return NULL;
}

/* What closes a shell's $(...) or `...` that starts at `at`, or else the text's end. NULL if none starts there. */
static const char *substitution_end(const char *at)
{
    return ggscope_starts_with(at, "$(") ? at + strcspn(at, ")") : *at == '`' ? at + 1 + strcspn(at + 1, "`") : NULL;
}

/* Replaces the value at `at`, in which a shell or JSON would join quoted and plain parts. Gives its end. */
static const char *hide_value(const char *at, const char *stops, struct ggscope_text *out)
{
    const char *start = at;
    size_t opening = quote_size(at);
    while (*at && !strchr(stops, *at)) {
        size_t size = quote_size(at);
        const char *closing = size ? closing_quote(at, size) : substitution_end(at);
        size = size || !closing ? size : *closing != '\0';
        if (size && !closing && at > start + (*start == '$')) /* it closes a quote that began before the name */
            break;
        at = closing ? closing + size : at + 1 + (*at == '\\' && at[1]);
    }
    if (at > start)
        ggscope_text_printf(out, "%.*s" GGSCOPE_HIDDEN "%.*s", (int)opening, start, (int)opening, start);
    return at;
}

/* "The key: a token is ..." in a prompt, as against `token: X` or `token: "X"`. `rest` follows the colon. */
static bool is_prose(struct name name, const char *rest)
{
    rest += strspn(rest, BLANKS);
    return (is(name, "key") || is(name, "token") || is(name, "secret")) && !quote_size(rest) &&
           rest[strcspn(rest, BLANKS "\"'")] == ' ';
}

/* If a credential follows the name, copies what stands between the two, hides the credential, and gives its end. */
static const char *hide_after(struct name name, bool in_url, bool is_being_set, struct ggscope_text *out)
{
    const char *end = name.start + name.size, *at = end + quote_size(end), *stops = BLANKS "\n;&|)";
    bool is_quoted = at > end, is_secret = names_a_secret(name);
    const char *sign = at + strspn(at, is_quoted ? BLANKS "]" : BLANKS);
    if (is_secret && *sign == '=') { /* NAME=X, --name=X, name = "X", table["name"] = "X" */
        at = sign + 1 + (sign > at ? strspn(sign + 1, BLANKS) : 0);
        stops = in_url ? BLANKS "\n;&|)#\"'" : quote_size(at) ? BLANKS "\n;&|)," : stops;
    } else if (is_secret && *sign == ':' && is_quoted) { /* "name": "X" */
        at = sign + 1 + strspn(sign + 1, BLANKS "\r\n");
        stops = BLANKS "\n,}";
        const char *bracket = *at == '[' ? strchr(at, ']') : NULL;
        if (bracket) {
            ggscope_text_printf(out, "%.*s[" GGSCOPE_HIDDEN, (int)(at - end), end);
            return bracket;
        }
    } else if (is_secret && *sign == ':' && !is_prose(name, sign + 1)) { /* a header, or name: "X" */
        at = sign + 1 + strspn(sign + 1, BLANKS);
        stops = quote_size(at) ? BLANKS "\n,}" : "\n\"'";
    } else if (ggscope_starts_with(name.start, "-u") && *end == ':') { /* -uNAME:X */
        at = end + 1;
    } else if (strspn(at, BLANKS ",") &&
               (name.start[0] == '-' ? is_secret || takes_a_login(name)
                                     : is_quoted && *at == ',' && is_a_secret_variable(name))) {
        at += strspn(at, BLANKS ","); /* --name X, or "--name", "X", or "NAME", "X" */
        while (ggscope_starts_with(at, "\\\n"))
            at += 2 + strspn(at + 2, BLANKS);
        if (ggscope_starts_with(at, "<<<")) /* --with-token <<< X */
            at += 3 + strspn(at + 3, BLANKS);
        stops = is_quoted ? BLANKS "\n;&|),]" : stops;
        if (!is_secret && !is_login(name, at, strcspn(at, BLANKS)))
            return end;
    } else if ((name.size == strlen("Bearer") && ggscope_starts_with(name.start, "Bearer ")) ||
               (is_being_set && sign > at && is_a_secret_variable(name))) {
        at = sign;
    } else {
        return end;
    }
    ggscope_text_add_bytes(out, end, (size_t)(at - end));
    return hide_value(at, stops, out);
}

/* `at` follows the "://" of a URL. */
static const char *hide_login(const char *at, struct ggscope_text *out)
{
    size_t size = strcspn(at, BLANKS "\n/\"'");
    while (size && at[size - 1] != '@')
        size--;
    ggscope_text_add(out, size ? GGSCOPE_HIDDEN "@" : "");
    return at + size;
}

/* The "@" of NAME:PASSWORD@HOST, which needs no scheme in a proxy's address; or NULL. A port or a digest is none. */
static const char *login_end(struct name name)
{
    const char *colon = name.start + name.size;
    if (*colon != ':' || colon[1 + strspn(colon + 1, "0123456789")] == '/')
        return NULL;
    const char *end = colon + strcspn(colon, BLANKS "\n\"'@");
    return *end == '@' && !ggscope_starts_with(end, "@sha256:") ? end : NULL;
}

/* The "|" of `echo X | docker login --password-stdin` or `printf X | gh auth login --with-token`; or NULL. */
static const char *pipe_to_login(struct name command)
{
    static const char *const signs[] = { " login", " --password-stdin", " --with-token" };
    const char *end = command.start + command.size;
    if ((!is(command, "echo") && !is(command, "printf")) || *end != ' ')
        return NULL;
    const char *bar = end + strcspn(end, "|;&\n");
    if (*bar != '|' || bar[1] == '|')
        return NULL;
    for (size_t i = 0; i < GGSCOPE_COUNT(signs); i++)
        if (memmem(bar, 1 + strcspn(bar + 1, "|;&\n"), signs[i], strlen(signs[i])))
            return bar;
    return NULL;
}

static void hide_within(const char *at, struct ggscope_text *out)
{
    for (bool in_url = false, is_being_set = false; *at;) {
        struct name name = { at, strspn(at, NAME_CHARACTERS) };
        if (ggscope_starts_with(at, "://")) {
            ggscope_text_add(out, "://");
            at = hide_login(at + strlen("://"), out);
            in_url = true;
        } else if (!name.size) {
            in_url &= !strchr(BLANKS "\n", *at);
            ggscope_text_add_char(out, *at++);
        } else if (!names_a_secret(name) && login_end(name)) {
            ggscope_text_add(out, GGSCOPE_HIDDEN);
            at = login_end(name);
        } else if (pipe_to_login(name)) {
            ggscope_text_printf(out, "%.*s " GGSCOPE_HIDDEN " ", (int)name.size, at);
            at = pipe_to_login(name);
        } else if (is_issued_token(name)) {
            ggscope_text_add(out, GGSCOPE_HIDDEN);
            at += name.size;
        } else {
            ggscope_text_add_bytes(out, at, name.size);
            at = hide_after(name, in_url, is_being_set, out);
            is_being_set = is(name, "set") || ends_in(name, "setenv") || (is_being_set && name.start[0] == '-');
        }
    }
}

/* The -c or -lc of a shell, su's --command or env's -S, after which "A=1 prog" is a command and not one variable. */
static bool takes_a_script(const char *option)
{
    if (strcmp(option, "--command") == 0 || strcmp(option, "-S") == 0)
        return true;
    return option[0] == '-' && !option[1 + strspn(option + 1, LOWER)] && ggscope_ends_with(option, "c");
}

void ggscope_secrets_hide(const char *previous, const char *word, struct ggscope_text *out)
{
    previous = previous ? previous : "";
    struct name option = { previous, strspn(previous, NAME_CHARACTERS) },
                name = { word, strspn(word, NAME_CHARACTERS) };
    bool follows_option = previous[0] == '-' && !previous[option.size];
    bool follows_variable = !previous[option.size] && is_a_secret_variable(option) && word[0] != '-';
    if (follows_variable || (follows_option && (names_a_secret(option) || is_login(option, word, strlen(word)))))
        ggscope_text_add(out, GGSCOPE_HIDDEN);
    else if (word[name.size] == '=' && !takes_a_script(previous) &&
             (names_a_secret(name) || is_login(name, word + name.size + 1, strlen(word + name.size + 1))))
        ggscope_text_printf(out, "%.*s=" GGSCOPE_HIDDEN, (int)name.size, word);
    else
        hide_within(word, out);
}

void ggscope_secrets_add_command(const char *const *words, struct ggscope_text *out)
{
    struct ggscope_text word = { 0 };
    for (size_t i = 0; words[i]; i++) {
        ggscope_text_truncate(&word, 0);
        ggscope_secrets_hide(i ? words[i - 1] : NULL, words[i], &word);
        ggscope_text_add(out, i ? " " : "");
        ggscope_text_add_shell_word(out, ggscope_text_string(&word));
    }
    out->failed |= word.failed;
    ggscope_text_free(&word);
}
