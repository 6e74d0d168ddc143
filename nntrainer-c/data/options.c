#include "nntrainer-c/data/options.h"

#include "nntrainer-c/params/table_encoding.h"

#include "layers/audio.h"

const char *const nntc_resize_names[] = {"auto", [NNTC_CROP] = "crop", [NNTC_STRETCH] = "stretch", NULL};
static const char *const separators[] = {"auto",
                                         [NNTC_TAB] = "tab",
                                         [NNTC_SEMICOLON] = "semicolon",
                                         [NNTC_BAR] = "bar",
                                         [NNTC_COMMA] = "comma",
                                         [NNTC_SPACE] = "space",
                                         NULL};
static const char *const decimal_marks[] = {"auto", "point", "comma", NULL};

static const nntc_bounds row_bounds = {1, NNTC_MAX_WINDOW, "from 1 to 16777216"};
static const nntc_bounds deviation_bounds = {1e-6, 1, "from 1e-6 to 1, as pixels run from 0 to 1"};

const nntc_data_options nntc_default_data_options = {.header_row = NNTC_ANY_ROW};

const char *const nntc_table_keys[] = {
    "label_column", "ignore_columns", "categorical_columns", "embedding_columns", "standardize",
    "header_row",   "separator",      "decimal_mark",        "date_order",        "window",
    "stride",       "horizon",        "window_label",        "recording_column",  NULL};
const char *const nntc_image_keys[] = {"resize", "mean", "deviation", NULL};
const char *const nntc_audio_keys[] = {"sample_rate", NULL};
const char *const nntc_text_keys[] = {"tokenizer", "chat_template", NULL};

const nntc_key nntc_data_option_keys[] = {
    {NNTC_KEY_TEXTS(nntc_data_options, classes),
     NNTC_HELP(
         "The [names of the outputs](data.md#classes), in order. Default: those of the weights or of [train_set].")},
    {NNTC_KEY_CHOICE(nntc_data_options, resize), NNTC_CHOICES(nntc_resize_names),
     NNTC_HELP("For dir. crop keeps the proportions and takes the middle. Default: as in training, or else crop.")},
    {NNTC_KEY_REALS(nntc_data_options, mean), .bounds = &nntc_zero_to_one,
     NNTC_HELP(
         "For dir, subtracted from pixels, also from those given as arrays: one number, or one for each channel.")},
    {NNTC_KEY_REALS(nntc_data_options, deviation), .alias = "std", .bounds = &deviation_bounds,
     NNTC_HELP("For dir, the standard deviation by which pixels are divided: one number, or one for each channel.")},
    {NNTC_KEY_INT(nntc_data_options, sample_rate), .bounds = &nntc_sample_rates,
     NNTC_HELP("For audio: files are resampled to it. Default: the mel_spectrogram's, as in training, or else 16000.")},
    {NNTC_KEY_TEXTS(nntc_data_options, label_column),
     NNTC_HELP("For csv: names, or numbers from 1 or back from -1. Default: as in training, or else label, class, "
               "target or the last.")},
    {NNTC_KEY_TEXTS(nntc_data_options, ignore_columns),
     NNTC_HELP("For csv: the columns that are not inputs, by name or number.")},
    {NNTC_KEY_TEXTS(nntc_data_options, categorical_columns),
     NNTC_HELP("For csv: columns that hold [categories](data.md#columns), though they look like numbers or ids.")},
    {NNTC_KEY_TEXTS(nntc_data_options, embedding_columns),
     NNTC_HELP("For csv: the columns of categories that [feed embeddings](data.md#embeddings), in order. Default: all, "
               "if the embeddings take that many.")},
    {NNTC_KEY_BOOL(nntc_data_options, standardize),
     NNTC_HELP("For csv: scales each column of numbers, and a regression's targets, to a mean of 0 and a deviation of "
               "1 over the training rows. Default: false.")},
    {NNTC_KEY_INT(nntc_data_options, header_row), .bounds = &nntc_non_negative,
     NNTC_HELP("For csv: the line of the header, or 0 for none. Default: found from the file.")},
    {NNTC_KEY_CHOICE(nntc_data_options, separator), NNTC_CHOICES(separators),
     NNTC_HELP("For csv: the field delimiter.")},
    {NNTC_KEY_CHOICE(nntc_data_options, decimal_mark), NNTC_CHOICES(decimal_marks),
     NNTC_HELP("For csv: the decimal separator.")},
    {NNTC_KEY_CHOICE(nntc_data_options, date_order), NNTC_CHOICES(nntc_date_order_names),
     NNTC_HELP("For csv: how to read dates such as 01/02/03. Default: what the column's values allow.")},
    {NNTC_KEY_INT(nntc_data_options, window), .bounds = &row_bounds,
     NNTC_HELP("For csv: each sample is a [window](data.md#windows) of this many consecutive rows.")},
    {NNTC_KEY_INT(nntc_data_options, stride), .bounds = &row_bounds,
     NNTC_HELP("For csv: the rows from the start of one window to that of the next. Default: 1.")},
    {NNTC_KEY_TEXTS(nntc_data_options, recording_column),
     NNTC_HELP("For csv: one or more columns that name a row's recording. No window crosses a change in them.")},
    {NNTC_KEY_CHOICE(nntc_data_options, window_label), NNTC_CHOICES(nntc_window_label_names),
     NNTC_HELP("For csv: a window's label is that of its last row, the most common, or the mean. Default: as in "
               "training, or else last.")},
    {NNTC_KEY_INT(nntc_data_options, horizon), .bounds = &(const nntc_bounds){0, NNTC_MAX_WINDOW, "from 0 to 16777216"},
     NNTC_HELP("For csv: forecasts the label this many rows after the window, whose own labels become inputs.")},
    {NNTC_KEY_TEXT(nntc_data_options, tokenizer),
     NNTC_HELP("For text: a tokenizer.json, or its folder. Default: the backbone's.")},
    {NNTC_KEY_TEXT(nntc_data_options, chat_template),
     NNTC_HELP("For text: chatml, llama3, or [one message](data.md#chats) written out. Default: the tokenizer's.")},
    {0},
};
