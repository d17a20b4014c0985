/* Writes the C sources that list the built-in modules. It runs at build time.
 *
 *   generate table OUTPUT [public|lua|text NAME FILE | c NAME FUNCTION]...
 *   generate entries OUTPUT [NAME]...
 *
 * `table` defines rlua_builtins. A `lua` module is private and a `public` one is not; a `text`
 * module returns its file as a string; a `c` module is opened by FUNCTION.
 *
 * `entries` defines a luaopen_ function for each public module, which a stock Lua looks for in
 * relics.so when a script requires that module before `relics`. */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { WORDS_PER_MODULE = 3 };

static void write_byte(FILE *out, int byte) {
    fprintf(out, byte == '\n' ? "%d,\n" : "%d,", byte);
}

static void write_bytes(FILE *out, const char *text) {
    for (; *text; text++) {
        write_byte(out, *text);
    }
}

/* Writes a file's bytes as the items of a C array. With `quoted`, they are wrapped in a Lua chunk
 * that returns the file as a string. */
static bool write_file(FILE *out, const char *path, bool quoted) {
    FILE *in = fopen(path, "rb");
    if (!in) {
        perror(path);
        return false;
    }
    write_bytes(out, quoted ? "return \"" : "");
    for (int byte = getc(in); byte != EOF; byte = getc(in)) {
        if (quoted && (byte < ' ' || byte == '"' || byte == '\\')) {
            char escape[8];
            snprintf(escape, sizeof escape, "\\%03u", (unsigned char)byte);
            write_bytes(out, escape);
        } else {
            write_byte(out, byte);
        }
    }
    write_bytes(out, quoted ? "\"\n" : "\n");
    bool ok = !ferror(in);
    fclose(in);
    return ok;
}

static bool write_table(FILE *out, int count, char **words) {
    fputs("#include \"bindings/builtin/builtin.h\"\n", out);
    for (int i = 0; i + WORDS_PER_MODULE <= count; i += WORDS_PER_MODULE) {
        if (strcmp(words[i], "c") == 0) {
            fprintf(out, "int %s(lua_State *L);\n", words[i + 2]);
            continue;
        }
        fprintf(out, "static const unsigned char source%d[] = {\n", i);
        if (!write_file(out, words[i + 2], strcmp(words[i], "text") == 0)) {
            return false;
        }
        fputs("};\n", out);
    }
    fputs("const rlua_builtin rlua_builtins[] = {\n", out);
    for (int i = 0; i + WORDS_PER_MODULE <= count; i += WORDS_PER_MODULE) {
        if (strcmp(words[i], "c") == 0) {
            fprintf(out, "{\"%s\", NULL, 0, %s, false},\n", words[i + 1], words[i + 2]);
        } else {
            fprintf(out, "{\"%s\", (const char *)source%d, sizeof source%d, NULL, %s},\n",
                    words[i + 1], i, i, strcmp(words[i], "public") == 0 ? "true" : "false");
        }
    }
    fputs("{NULL, NULL, 0, NULL, false}};\n", out);
    return true;
}

static bool write_entries(FILE *out, int count, char **names) {
    fputs("#include \"bindings/module/module.h\"\n", out);
    for (int i = 0; i < count; i++) {
        fputs("RLUA_ENTRY(luaopen_", out);
        for (const char *at = names[i]; *at; at++) {
            fputc(*at == '.' ? '_' : *at, out);
        }
        fprintf(out, ", \"%s\")\n", names[i]);
    }
    return true;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fputs("usage: generate table|entries OUTPUT ...\n", stderr);
        return 2;
    }
    FILE *out = fopen(argv[2], "w");
    if (!out) {
        perror(argv[2]);
        return 1;
    }
    bool ok = strcmp(argv[1], "table") == 0 ? write_table(out, argc - 3, argv + 3)
                                            : write_entries(out, argc - 3, argv + 3);
    ok = ok && !ferror(out);
    return fclose(out) == 0 && ok ? 0 : 1;
}
