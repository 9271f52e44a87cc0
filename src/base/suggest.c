#include "base/suggest.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define LONGEST_NAME 64

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Insertions, deletions, replacements and swaps of neighbours, whatever the letter case. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    unsigned char cost[LONGEST_NAME + 1][LONGEST_NAME + 1] = { { 0 } };
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0) {
                best = least(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = least(best, cost[i - 1][j - 1] + (size_t)!same_letter(a[i - 1], b[j - 1]));
            }
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                best = least(best, cost[i - 2][j - 2] + 1U);
            cost[i][j] = (unsigned char)best;
        }
    }
    return cost[a_length][b_length];
}

/* MATMUL for MUL_MAT: the two halves in the other order, with or without the underscore. */
static bool has_halves_swapped(const char *typed, const char *known)
{
    size_t first = strcspn(known, "_");
    if (!known[first])
        return false;
    size_t second = strlen(known + first + 1);
    if (strncasecmp(typed, known + first + 1, second) != 0)
        return false;
    typed += second + (typed[second] == '_');
    return strlen(typed) == first && strncasecmp(typed, known, first) == 0;
}

void ggscope_suggestion_offer(struct ggscope_suggestion *suggestion, const char *known)
{
    size_t typed_length = strlen(suggestion->typed);
    size_t known_length = strlen(known);
    if (typed_length == 0 || typed_length > LONGEST_NAME || known_length > LONGEST_NAME)
        return;
    size_t distance = has_halves_swapped(suggestion->typed, known)
                          ? 1
                          : edit_distance(suggestion->typed, typed_length, known, known_length);
    bool is_beginning = typed_length >= 3 && strncasecmp(suggestion->typed, known, typed_length) == 0;
    bool is_near = distance <= 1 + typed_length / 4 && distance < typed_length;
    if (!(is_near || is_beginning) || (suggestion->phrase[0] && distance >= suggestion->distance))
        return;
    suggestion->distance = distance;
    snprintf(suggestion->phrase, sizeof suggestion->phrase, "; did you mean %s?", known);
}
